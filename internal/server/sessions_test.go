package server_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/server/identity"
)

// with makes the request "METHOD TARGET". A header is "Name:value".
func (w *walk) with(request string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	r, answer := httptest.NewRequestWithContext(w.Context(), method, target, nil), httptest.NewRecorder()
	for _, header := range append(headers, "Accept:application/json") {
		name, value, _ := strings.Cut(header, ":")
		r.Header.Set(name, value)
	}
	w.ServeHTTP(answer, r)
	return answer
}

func (w *walk) expect(status int, request string, headers ...string) *httptest.ResponseRecorder {
	w.Helper()
	answer := w.with(request, headers...)
	if answer.Code != status {
		w.Fatalf("%s with %v: %d %s, want %d", request, headers, answer.Code, answer.Body, status)
	}
	return answer
}

func decoded[T any](w *walk, answer *httptest.ResponseRecorder) (value T) {
	w.Helper()
	must(w.T, json.Unmarshal(answer.Body.Bytes(), &value))
	return value
}

func bearer(token string) string { return "Authorization:Bearer " + token }

// session returns the headers of a new one.
func (w *walk) session(token string) (cookie, csrf string) {
	w.Helper()
	answer := w.expect(201, "POST /v1/session", bearer(token))
	cookie, _, _ = strings.Cut(answer.Header().Get("Set-Cookie"), ";")
	return "Cookie:" + cookie, "Parley-CSRF:" + decoded[map[string]string](w, answer)["csrf"]
}

func (w *walk) link(path string, headers ...string) (url, secret string) {
	w.Helper()
	url = decoded[client.Link](w, w.expect(201, "POST "+path, headers...)).URL
	_, secret, _ = strings.Cut(url, identity.TokenPrefix)
	return url, identity.TokenPrefix + secret
}

func TestSessions(t *testing.T) {
	w := newWalk(t)
	for _, c := range []struct {
		address, origin string
		secure          bool
	}{{"http://host", "http://host", false}, {"https://host", "", true}, {"http://behind.proxy", "https://host", true}} {
		set := w.expect(201, "POST "+c.address+"/v1/session", bearer("alice"), "Origin:"+c.origin).Header().Get("Set-Cookie")
		if cookie, err := http.ParseSetCookie(set); err != nil || !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.Secure != c.secure {
			t.Errorf("%+v: %s", c, set)
		}
	}

	cookie, csrf := w.session("spare")
	other, otherCSRF := w.session("spare")
	own := "/v1/agreements/" + w.ids["/v1/agreements/"]
	w.expect(200, "GET "+own, cookie, csrf)
	// Another service on the same host gets the cookie, and nothing else.
	for _, request := range []string{"GET " + own, "GET /v1/session", "GET /v1/events", "GET /v1/calendar.ics", "DELETE " + own, "DELETE /v1/session"} {
		w.expect(401, request, cookie)
	}
	w.expect(401, "DELETE "+own, cookie, otherCSRF)
	w.expect(401, "DELETE "+own, csrf)
	w.expect(200, "DELETE "+own, cookie, csrf)
	w.expect(403, "GET /v1/approvals", cookie, csrf)
	w.expect(404, "GET "+own, cookie, csrf, client.GroupHeader+":team")
	w.expect(401, "POST /v1/session", cookie, csrf)
	w.expect(403, "POST /v1/session/links", cookie, csrf)

	w.expect(200, "DELETE /v1/session", cookie, csrf, client.GroupHeader+":left")
	w.expect(401, "GET "+own, cookie, csrf)

	// Signing in ends the browser's earlier session, but the cookie alone cannot do that.
	replaced, replacedCSRF := w.session("spare")
	w.expect(201, "POST /v1/session", bearer("bob"), replaced, replacedCSRF)
	w.expect(401, "GET "+own, replaced, replacedCSRF)
	w.expect(201, "POST /v1/session", bearer("bob"), other)
	w.expect(200, "GET "+own, other, otherCSRF)
	w.expect(200, "DELETE /v1/tokens/"+identity.IDOf("spare"), bearer("admin"))
	w.expect(401, "GET "+own, other, otherCSRF)

	_, link := w.link("/v1/session/links", bearer("bob"))
	w.expect(401, "GET /v1/whoami", bearer(link))
	w.expect(401, "GET /v1/whoami", "Cookie:parley_session="+link)
	var tries sync.WaitGroup
	var sessions atomic.Int32
	for range 8 {
		tries.Go(func() {
			if w.with("POST /v1/session", bearer(link)).Code == 201 {
				sessions.Add(1)
			}
		})
	}
	tries.Wait()
	if sessions.Load() != 1 {
		t.Errorf("one link began %d sessions", sessions.Load())
	}
}

func TestAFeedsKeyReadsOnlyTheFeed(t *testing.T) {
	w := newWalk(t)
	own := w.ids["/v1/agreements/"]
	first, _ := w.link("/v1/calendar/key", bearer("alice"))
	feed, key := w.link("/v1/calendar/key", bearer("spare"))
	groups, _ := w.link("/v1/calendar/key", bearer("alice"), client.GroupHeader+":team")
	if text := w.expect(200, "GET "+feed).Body.String(); !strings.Contains(text, own) || !strings.Contains(text, "DTSTART:21000101T000000Z\r\nDTEND:21000101T010000Z") {
		t.Errorf("alice's feed:\n%s", text)
	}
	if text := w.expect(200, "GET "+groups).Body.String(); strings.Contains(text, "VEVENT") {
		t.Errorf("the group's feed:\n%s", text)
	}
	w.expect(401, "GET "+first)
	w.expect(401, "GET /v1/calendar.ics?key=alice")
	w.expect(401, "GET /v1/agreements?key="+key)
	w.expect(401, "POST /v1/session", bearer(key))
	w.expect(401, "GET /v1/whoami", "Cookie:parley_session="+key)
	w.expect(200, "DELETE /v1/calendar/key", bearer("alice"), client.GroupHeader+":team")
	w.expect(401, "GET "+groups)
	w.expect(200, "GET "+feed)
	w.expect(200, "DELETE /v1/tokens/"+identity.IDOf("spare"), bearer("admin"))
	w.expect(401, "GET "+feed)
}

func TestTheCalendarNamesOnlyOwnBookings(t *testing.T) {
	w := newWalk(t)
	const block = "POST /v1/agreements?not_before=2101-01-01T00:30:00Z&"
	w.create("alice", block+"cores=4&for=2h&name=hers ")
	w.create("bob", block+"cores=2&for=1h&name=his ")
	w.create("bob", "DELETE /v1/agreements/"+w.create("bob", block+"cores=1&for=1h ")+" ")
	answer := w.expect(200, "GET /v1/calendar?from=2101-01-01T00:00:00Z&to=2101-01-01T04:00:00Z&steps=4", bearer("bob"))
	for _, want := range []string{`"capacity":8,"booked":[3,5,2,0],"own":[1,1,0,0],"taken":[6,6,4,0]`, `"name":"his"`} {
		if text := answer.Body.String(); !strings.Contains(text, want) || strings.Count(text, `"agreement"`) != 1 {
			t.Errorf("want %s, and one booking, in %s", want, text)
		}
	}
	w.expect(400, "GET /v1/calendar?steps=0", bearer("bob"))
	w.expect(200, "GET /v1/calendar?from=0001-01-01T00:00:00Z&to=9999-01-01T00:00:00Z&steps=2000", bearer("bob"))

	// One that has ended shows also in a time that begins after it did.
	past := decoded[api.Status](w, w.expect(201, "POST /v1/agreements?cores=3&for=2s", bearer("bob")))
	for decoded[api.Status](w, w.expect(200, "GET /v1/agreements/"+past.ID, bearer("bob"))).State != api.Complete {
		time.Sleep(50 * time.Millisecond)
	}
	from := past.Start.Add(time.Second)
	answer = w.expect(200, "GET /v1/calendar?from="+from.Format(time.RFC3339)+"&to="+from.Add(2*time.Second).Format(time.RFC3339), bearer("bob"))
	if text := answer.Body.String(); !strings.Contains(text, `"own":[3,0]`) || !strings.Contains(text, past.ID) {
		t.Errorf("the past: %s", text)
	}
}

func TestAgreementsNewestFirst(t *testing.T) {
	w := newWalk(t)
	var made []string
	for range 3 {
		made = append(made, w.create("bob", "POST /v1/agreements"+booking+" "))
	}
	page := decoded[api.Page[api.Status]](w, w.expect(200, "GET /v1/agreements?newest=true&after="+made[2], bearer("bob")))
	if len(page.Items) != 2 || page.Items[0].ID != made[1] || page.Items[1].ID != made[0] {
		t.Errorf("before the last of %v come %+v", made, page.Items)
	}
}

func TestASingleShotsBookIsSealed(t *testing.T) {
	w := newWalk(t)
	w.send("admin", `POST /v1/accounts/alice/deposits {"amount": "1.00"}`)
	w.create("alice", `POST /v1/markets/fair/orders {"side": "bid", "units": 1, "to": 4, "price": "0.10"}`)
	if book := w.expect(200, "GET /v1/markets/fair/book", bearer("bob")).Body.String(); book != `{"sealed":true,"bids":[],"asks":[]}`+"\n" {
		t.Error(book)
	}
}

func TestADepositIsReversedOnce(t *testing.T) {
	w := newWalk(t)
	const account = "/v1/accounts/alice"
	for _, step := range []struct {
		caller, request string
		status          int
		want            string
	}{
		{"admin", `/deposits {"amount": "5"}`, 201, `"id":2`},
		{"admin", `/deposits {"amount": "5"}`, 201, `"id":3`},
		{"alice", `/reversals {"receipt": 2}`, 403, ""},
		{"admin", `/reversals {"receipt": 2}`, 201, `"id":4`},
		{"admin", `/reversals {"receipt": 2}`, 201, `"id":4`},
		{"admin", `/reversals {"receipt": 4}`, 422, "not the receipt of a deposit"},
		{"alice", `/withdrawals {"amount": "1"}`, 201, ""},
		{"admin", `/reversals {"receipt": 3}`, 409, "only 4.00 left"},
	} {
		if status, body := w.send(step.caller, "POST "+account+step.request); status != step.status || !strings.Contains(body, step.want) {
			t.Errorf("%+v: %d %s", step, status, body)
		}
	}
}

func TestAConversionTakesInputsFromAFolder(t *testing.T) {
	w := newWalk(t)
	request := api.ConversionRequest{Document: []byte(`{"tasks": [{"name": "t", "seconds": 9, "command": ["true"], "inputs": ["data"]}]}`)}
	convert := func(paths ...string) (int, string) {
		request.Files = nil
		for _, path := range paths {
			request.Files = append(request.Files, api.LocalFile{Path: path, SHA256: emptySHA256})
		}
		body, err := json.Marshal(request)
		must(t, err)
		return w.send("alice", "POST /v1/conversions "+string(body))
	}
	if status, body := convert("data0", "data/b", "data.txt", "data/a"); status != 200 || !strings.Contains(body, `"uploads":["data/a","data/b"]`) {
		t.Errorf("with the folder: %d %s", status, body)
	}
	if status, body := convert("data.txt"); status != 422 || !strings.Contains(body, "nor among the files") {
		t.Errorf("without it: %d %s", status, body)
	}
}
