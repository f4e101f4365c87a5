package system

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"parley.example/parley/agreement/api"
	"parley.example/parley/conformance/suite"
	"parley.example/parley/internal/testenv"
)

const smallSite = "sites: [{name: one, nodes: 4}]\n"

// proxy returns the service as seen through a proxy that may change each request and reply.
func (s *service) proxy(request func(*http.Request), reply func([]byte) []byte) *service {
	target, _ := url.Parse(s.url)
	server := httptest.NewServer(&httputil.ReverseProxy{
		Transport: web.Transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host
			if request != nil {
				request(r.Out)
			}
		},
		ModifyResponse: func(r *http.Response) error {
			body, err := io.ReadAll(r.Body)
			r.Body.Close()
			if reply != nil {
				body = reply(body)
			}
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			r.Header.Del("Content-Length")
			return err
		},
	})
	s.t.Cleanup(server.Close)
	through := *s
	through.url = server.URL
	return &through
}

// recorded returns the service as seen through a proxy, and a function that
// validates every message in XML that it has sent.
func (s *service) recorded() (through *service, validate func(atLeast int, more ...[]byte)) {
	var mu sync.Mutex
	var sent [][]byte
	through = s.proxy(nil, func(body []byte) []byte {
		mu.Lock()
		defer mu.Unlock()
		if bytes.HasPrefix(body, []byte("<")) && !bytes.Contains(body, []byte("<wsdl:definitions")) {
			sent = append(sent, body)
		}
		return body
	})
	return through, func(atLeast int, more ...[]byte) {
		s.t.Helper()
		mu.Lock()
		defer mu.Unlock()
		if len(sent) < atLeast {
			s.t.Errorf("only %d messages were seen", len(sent))
		}
		if err := testenv.Validate(s.t, append(sent, more...)...); err != nil {
			s.t.Error(err)
		}
	}
}

func (s *service) expectNothingLive() {
	s.t.Helper()
	for _, a := range output[api.Page[api.Status]](s, "list").Items {
		if !a.State.Final() {
			s.t.Errorf("%s is left %s", a.ID, a.State)
		}
	}
}

func TestConformancePasses(t *testing.T) {
	t.Parallel()
	s := serve(t, smallSite)
	through, validate := s.recorded()
	results := output[api.Page[suite.Result]](s, "conformance").Items
	if len(results) < 70 || slices.ContainsFunc(results, func(r suite.Result) bool { return r.Verdict != suite.Pass }) {
		t.Errorf("got %+v", results)
	}
	if out, status := through.run("conformance"); status != 0 || strings.Count(out, "\n") != len(results)+1 {
		t.Errorf("exit status %d\n%s", status, out)
	}
	s.expectNothingLive()
	validate(len(results))
}

func TestConformanceSkipsWhatCannotBeBooked(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: link, resources: {bandwidth: 1}}]")
	if out, status := s.run("conformance"); status != 0 || !regexp.MustCompile(`(?m)^skip +soap11/create .*will not book`).MatchString(out) {
		t.Errorf("exit status %d\n%s", status, out)
	}
	s.token = "wrong"
	if out, status := s.run("conformance"); status != 1 || !strings.Contains(out, "does not know that token") {
		t.Errorf("exit status %d\n%s", status, out)
	}
}

func TestConformanceFailsABrokenEndpoint(t *testing.T) {
	t.Parallel()
	replace := func(pattern, with string) func([]byte) []byte {
		re := regexp.MustCompile(pattern)
		return func(body []byte) []byte { return re.ReplaceAll(body, []byte(with)) }
	}
	rewrite := func(pattern, with string) func(*http.Request) {
		return func(r *http.Request) {
			if r.Body != nil {
				body, _ := io.ReadAll(r.Body)
				body = replace(pattern, with)(body)
				r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			}
		}
	}
	for name, c := range map[string]struct {
		request      func(*http.Request)
		reply        func([]byte) []byte
		fails, holds string
	}{
		"no RelatesTo":       {nil, replace(`<wsa:RelatesTo>.*</wsa:RelatesTo>`, ""), "soap11/create soap12/property", "rest/create"},
		"wrong state":        {nil, replace(`>Observed<`, ">Complete<"), "rest/create soap12/pending rest/json", "soap11/templates"},
		"wrong fault":        {nil, replace(`ResourceUnknownFault`, "Other"), "soap11/unknown-resource", "rest/unknown-resource"},
		"no counter-offers":  {nil, replace(`NegotiationCounterOffer`, "Other"), "rest/negotiate soap12/reject", "soap12/advertise"},
		"ignores headers":    {rewrite(`mustUnderstand="1"`, `mustUnderstand="0"`), nil, "soap11/must-understand", "soap11/action"},
		"ignores extensions": {rewrite(`<x:Extension[^>]*/>`, ""), nil, "rest/critical-extension", "rest/compliance"},
		"ignores keys":       {func(r *http.Request) { r.Header.Del("Idempotency-Key") }, nil, "rest/repeat", "soap11/repeat"},
		"only pretends to end": {func(r *http.Request) {
			if r.Method == "DELETE" {
				r.Method = "GET"
			}
		}, nil, "rest/terminate rest/end-negotiation", "soap11/terminate rest/clean-up"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serve(t, smallSite)
			out, status := s.proxy(c.request, c.reply).run("conformance")
			for verdict, ids := range map[string]string{"fail": c.fails, "pass": c.holds} {
				for id := range strings.FieldsSeq(ids) {
					if status != 1 || !strings.Contains(out, verdict+"  "+id+" ") {
						t.Fatalf("want exit status 1 and %s to %s; got %d\n%s", id, verdict, status, out)
					}
				}
			}
			s.expectNothingLive()
		})
	}
}
