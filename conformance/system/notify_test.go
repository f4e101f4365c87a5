package system

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

func mailKeys(smtp *testenv.SMTP) string {
	return fmt.Sprintf("mail: {server: %q, from: Parley <parley@example.org>}\npublic_url: https://parley.example.org/\n", smtp.Address)
}

// notifyByEmail has the client told at an address, which it confirms.
func (s *service) notifyByEmail(smtp *testenv.SMTP, address string, flags ...string) {
	s.t.Helper()
	s.expectOutput(0, "A code was sent", append([]string{"notify", "email", address}, flags...)...)
	code := regexp.MustCompile(`confirm ([A-Z2-7]{26})`).FindStringSubmatch(smtp.Await(address).Body)[1]
	s.expectOutput(0, "You are told at "+address, "notify", "confirm", code)
}

func expectToContain(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

func TestEmailTellsOfStartAndEndThoughTheServerIsAway(t *testing.T) {
	t.Parallel()
	smtp := testenv.StartSMTP(t)
	s := serve(t, oneMachine+mailKeys(smtp))
	const address, stranger = "ada@example.org", "stranger@example.org"
	s.expectOutput(2, "plain email address", "notify", "email", "ada@example.org\r\nBcc: "+stranger)
	s.expectOutput(0, "A code was sent", "notify", "email", stranger)
	smtp.Await(stranger)
	s.expectOutput(2, "not the last that was sent", "notify", "confirm", "GUESS")
	s.notifyByEmail(smtp, address)

	gate := s.dir + "/gate"
	booked := s.status("book", testenv.Write(t, s.dir, "request.json", fmt.Sprintf(`{"name": %q, "tasks": [{%s}]}`,
		"Prévision\r\nBcc: "+stranger, script("t", "until [ -e "+gate+" ]; do sleep 0.1; done"))))
	started := smtp.Await(address)
	expectToContain(t, "the subject", started.Subject, "Prévision", stranger+" has started")
	expect(t, "the header Bcc", started.Header.Get("Bcc"), "")
	expectToContain(t, "the body", started.Body, "https://parley.example.org/#/agreements/"+booked.ID)

	smtp.Stop()
	testenv.Write(t, s.dir, "gate", "")
	testenv.Eventually(t, "the failure shows", func() bool {
		return output[api.Page[api.Notification]](s, "notify", "list").Items[1].Problem != ""
	})
	s.kill()
	smtp.Start()
	s.start()
	expectToContain(t, "the subject", smtp.Await(address).Subject, "is done")
	expect(t, "letters to the address that was not confirmed", len(smtp.Take(stranger)), 0)
	s.expectOutput(0, "Nothing more", "notify", "remove", address)
}

func TestAMissedDateIsToldThroughAServerThatWantsSTARTTLSAndALogin(t *testing.T) {
	t.Parallel()
	const address, password = "night-shift@example.org", "two wörds"
	authority := testenv.NewAuthority(t)
	smtp := testenv.StartSecureSMTP(t, authority, "parley", password)
	s := configure(t, fmt.Sprintf("sites: [{name: a, nodes: 1}]\nmail: {server: %q, from: parley@example.org, user: parley, password_file: %s}\n",
		smtp.Address, testenv.Write(t, t.TempDir(), "password", password+"\n")))
	s.start()
	s.expectOutput(3, "certificate", "notify", "email", address)
	s.kill()
	s.serveEnv = []string{"SSL_CERT_FILE=" + authority.File}
	s.start()
	s.notifyByEmail(smtp, address)

	first := time.Now().UTC().Add(time.Hour).Truncate(time.Minute)
	second := first.AddDate(0, 0, 1)
	s.status("book", "--for=2h", "--not-before="+second.Add(-time.Hour).Format(time.RFC3339))
	s.status("book", "--name=forecast", "--for=10m", "--every=day", "--zone=UTC", "--at="+first.Format("15:04"), "--ahead=3", "--skip")
	letter := smtp.Await(address)
	expect(t, "the subject", letter.Subject, "Parley: forecast is at risk on "+second.Format(time.DateOnly))
	expectToContain(t, "the body", letter.Body, second.Format(time.DateOnly)+" is not booked")
}

func TestAThousandFailedTasksMakeOneEmail(t *testing.T) {
	t.Parallel()
	smtp := testenv.StartSMTP(t)
	s := serve(t, oneMachine+mailKeys(smtp))
	const address = "ada@example.org"
	s.notifyByEmail(smtp, address, "--on=failure")
	booked := s.status("book", "--name=sweep", "--range=i=1..1000", "--default-runtime=2s", "--retries=0", "--", "false")
	s.await(booked)
	// Letters go in order, so once that of a later agreement has come, all of this one's have.
	s.status("book", "--name=last", "--for=10s", "--", "false")
	var told strings.Builder
	testenv.Eventually(t, "the last agreement is told of", func() bool {
		for _, letter := range smtp.Take(address) {
			told.WriteString(letter.Body)
		}
		return strings.Contains(told.String(), "last has failed")
	})
	expect(t, "how often the bag was told of", strings.Count(told.String(), booked.ID), 1)
	expectToContain(t, "the letters", told.String(), "exited with 1", "more like these")
}

func TestAChatIsToldOfAFailedDateAndOfARisk(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	texts := make(chan string, 10)
	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message struct {
			Text string `json:"text"`
		}
		if calls.Add(1) == 1 || json.UnmarshalRead(r.Body, &message) != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		texts <- message.Text
	}))
	defer chat.Close()
	next := func() string {
		testenv.Eventually(t, "the chat is told", func() bool { return len(texts) > 0 })
		return <-texts
	}
	s := serve(t, oneMachine+fmt.Sprintf("allowed_addresses: [%q]\n", chat.URL+"/hooks"))
	s.expectOutput(1, "sends no email", "notify", "email", "ada@example.org")
	s.expectOutput(2, "allowed_addresses", "notify", "chat", chat.URL+"/other")
	s.expectOutput(0, chat.URL+"/...", "notify", "chat", chat.URL+"/hooks/secret", "--on=risk,failure")

	start := time.Now().UTC().Add(3 * time.Second)
	s.status("book", "--name=<!channel> ```", "--every=day", "--zone=UTC", "--at="+start.Format(time.TimeOnly), "--for=10s", "--", "false")
	expectToContain(t, "the message", next(), "&lt;!channel&gt; ''' has had a failure on "+start.Format(time.DateOnly), "exited with 1")

	s.status("book", "--name=idler", "--for=1m", "--release-idle=18s")
	expectToContain(t, "the message", next(), "idler is at risk", "is idle")
}
