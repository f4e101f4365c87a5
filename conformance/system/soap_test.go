package system

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"parley.example/parley/agreement/soap"
	"parley.example/parley/internal/testenv"
)

// Debian installs zeep for this interpreter.
const python = "/usr/bin/python3"

func TestZeepUsesTheWholeProtocol(t *testing.T) {
	t.Parallel()
	if err := exec.CommandContext(t.Context(), python, "-c", "import zeep").Run(); err != nil {
		testenv.Lacking(t, "python3-zeep is not installed")
	}
	for name, version := range map[string]soap.Version{"11": soap.V11, "12": soap.V12} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			calls := make(chan []byte, 16)
			acceptance := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				calls <- body
			}))
			defer acceptance.Close()
			s, validate := serve(t, smallSite+fmt.Sprintf("allowed_addresses: [%q]", acceptance.URL)).recorded()
			_, offer := s.call("POST", "/v1/quotes?cores=1&for=1h&not_before=2200-01-01T00:00:00Z&by=2200-01-02T00:00:00Z", "")
			offer = regexp.MustCompile(`(?s)<wsag:AgreementId>.*</wsag:AgreementId>|<wsag:AgreementState>.*</wsag:ServiceTermState>`).ReplaceAll(offer, nil)
			file := testenv.Write(t, s.dir, "offer.xml", strings.ReplaceAll(string(offer), "AgreementProperties", "AgreementOffer"))

			cmd := exec.CommandContext(t.Context(), python, "testdata/zeep_client.py", name, file, acceptance.URL)
			cmd.Env = append(os.Environ(), "PARLEY_URL="+s.url, "PARLEY_TOKEN="+s.token, "no_proxy=127.0.0.1")
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}

			var callbacks [][]byte
			var decisions []string
			for range 2 {
				select {
				case body := <-calls:
					var m soap.Message
					if err := m.Read(body); err != nil || m.Version != version || !strings.Contains(string(body), "Ticket") {
						t.Fatalf("%v\n%s", err, body)
					}
					callbacks, decisions = append(callbacks, body), append(decisions, m.Action)
				case <-time.After(time.Minute):
					t.Fatal("a decision was not delivered")
				}
			}
			slices.Sort(decisions)
			if !slices.Equal(decisions, []string{soap.AcceptAgreement.Action(), soap.RejectAgreement.Action()}) {
				t.Errorf("got %q", decisions)
			}
			validate(30, callbacks...)
		})
	}
}

func TestBadEnvelopesGetValidFaults(t *testing.T) {
	t.Parallel()
	s, validate := serve(t, smallSite).recorded()
	const read = `<GetResourcePropertyDocument xmlns="http://docs.oasis-open.org/wsrf/rp-2"/>`
	for _, v := range []soap.Version{soap.V11, soap.V12} {
		envelope := func(header, body string) string {
			return fmt.Sprintf(`<e:Envelope xmlns:e=%q xmlns:a="http://www.w3.org/2005/08/addressing"><e:Header>%s</e:Header><e:Body>%s</e:Body></e:Envelope>`,
				v.Namespace().URI, header, body)
		}
		for _, c := range []struct{ path, body, want string }{
			{"factory", envelope("", read), "AgreementFactoryProperties"},
			{"factory", envelope(`<h xmlns="urn:x" e:mustUnderstand="1" e:actor="urn:y" e:role="urn:y"/>`, read), "AgreementFactoryProperties"},
			{"factory", "", "not well-formed"},
			{"factory", envelope("", ""), "holds 0"},
			{"factory", envelope("", read+read), "holds 2"},
			{"factory", envelope("<a:MessageID>urn:m</a:MessageID>", "<Other/>"), "RelatesTo>urn:m<"},
			{"factory", envelope("<a:To>urn:a</a:To><a:To>urn:b</a:To>", read), "InvalidAddressingHeader"},
			{"factory", envelope("<a:ReplyTo><a:Address>urn:a</a:Address></a:ReplyTo>", read), "InvalidAddressingHeader"},
			{"negotiations/none", envelope("", read), "ResourceUnknownFault"},
			{"elsewhere", envelope("", read), "ResourceUnknownFault"},
		} {
			_, body := s.call("POST", "/soap/"+c.path, c.body, "Content-Type:"+v.ContentType())
			var m soap.Message
			if err := m.Read(body); err != nil || m.Version != v || !strings.Contains(string(body), c.want) {
				t.Errorf("%s: want %s in SOAP %s\n%s", c.body, c.want, v, body)
			}
		}
	}
	validate(20)
}
