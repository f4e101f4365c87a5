package bench

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"strings"
	"time"

	"parley.example/parley/agreement/client"
	"parley.example/parley/agreement/soap"
	"parley.example/parley/metasched/workflow/importer"
)

// The interfaces.
const viaXML, viaJSON, viaSOAP, viaCLI = "XML", "JSON", "SOAP", "command"

var (
	anID        = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	declaration = regexp.MustCompile(`^<\?xml[^>]*>`)
	nextPage    = regexp.MustCompile(`next(?:=|": ?)"[^"]*?(/v1/[^"]+)"`)
)

// rest sends a request such as "GET /v1/sites", follows its pages, and returns the last.
func (t *trial) rest(via, request, body string) string {
	method, path, _ := strings.Cut(request, " ")
	for t.err == nil {
		header := http.Header{"Accept": {"application/" + strings.ToLower(via)}}
		if via == viaSOAP {
			header = http.Header{"Content-Type": {"text/xml"}}
		} else if strings.HasSuffix(path, "/sparql") {
			header.Set("Content-Type", "application/sparql-query")
		}
		_, answer, err := t.exchange(t.ctx, method, path, header, []byte(body))
		t.fail(err)
		const edge = 1000 // the link is at one end
		next := nextPage.FindStringSubmatch(string(answer[:min(edge, len(answer))]) + string(answer[max(0, len(answer)-edge):]))
		if next == nil {
			return string(answer)
		}
		path = html.UnescapeString(next[1])
	}
	return ""
}

func (t *trial) json(request, body string) string { return t.rest(viaJSON, request, body) }

func (t *trial) soap(path string, o soap.Operation, content string) string {
	return t.rest(viaSOAP, "POST /soap/"+path, fmt.Sprintf(
		`<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body><o:%s xmlns:o=%q>%s</o:%[1]s></s:Body></s:Envelope>`, o.Input,
		o.Space.URI, declaration.ReplaceAllString(content, "")))
}

// ways says how each interface reaches a feature. The field of an interface that does not
// reach it is empty.
type ways struct {
	request string // for REST
	xml     bool   // the route speaks it
	words   string // for the command, which reads the body as "-"
	body    string
	offer   string // the body in XML
	soap    func() string
}

// each returns a call for each interface.
func (t *trial) each(w ways, use func(via string, call func() string)) {
	if w.xml {
		use(viaXML, func() string { return t.rest(viaXML, w.request, w.offer) })
	}
	if w.request != "" {
		use(viaJSON, func() string { return t.json(w.request, cmp.Or(w.body, w.offer)) })
	}
	if w.soap != nil {
		use(viaSOAP, w.soap)
	}
	if w.words != "" {
		use(viaCLI, func() string { return t.cli(w.words, cmp.Or(w.body, w.offer)) })
	}
}

// read measures a feature that changes nothing.
func (t *trial) read(feature string, w ways) {
	t.each(w, func(via string, call func() string) { t.often(feature, via, func() { call() }) })
}

// offering returns the ways to quote or book an offer.
func (t *trial) offering(verb, document string) ways {
	w := ways{request: "POST /v1/quotes", xml: true, words: verb + " -", body: document}
	offer, err := importer.Import([]byte(document), importer.Options{})
	t.fail(err)
	if err == nil {
		w.offer = string(offer.XML())
	}
	if verb == "book" {
		w.request = "POST /v1/agreements"
		w.soap = func() string {
			return t.soap("factory", soap.CreateAgreement, w.offer)
		}
	}
	return w
}

// book measures the booking of an offer. It cancels each but the last, whose id it returns.
func (t *trial) book(document string) (id string) {
	t.each(t.offering("book", document), func(via string, call func() string) {
		if id != "" {
			t.json("DELETE /v1/agreements/"+id, "")
		}
		t.once("book", via, func() { id = anID.FindString(call()) })
	})
	return id
}

// fill makes as many calls as the trial's size, from many clients at once.
func (t *trial) fill(path string, body func(i int) string) {
	bodies := make([]string, t.n)
	for i := range bodies {
		bodies[i] = body(i)
	}
	_, err := drive(t.ctx, clients, t.n, func(ctx context.Context, i int) error {
		_, err := t.post(ctx, path, bodies, i)
		return err
	})
	t.fail(err)
}

// await asks until an answer has some text.
func (t *trial) await(request, text string) {
	for limit := time.Now().Add(5 * time.Minute); !strings.Contains(t.json(request, ""), text) && t.err == nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			t.fail(fmt.Errorf("%s never gave %s", request, text))
		}
	}
}

// follow reads an agreement's events until one contains the text.
func (t *trial) follow(id, text string) {
	if t.err != nil {
		return
	}
	service := client.New(t.URL, t.Token)
	defer service.Close()
	stream, err := service.Download(t.ctx, "/v1/events?agreement="+id)
	t.fail(err)
	if err != nil {
		return
	}
	defer stream.Close()
	for lines := bufio.NewScanner(stream); lines.Scan(); {
		if strings.Contains(lines.Text(), text) {
			return
		}
	}
	t.fail(fmt.Errorf("the events of %s ended without %s", id, text))
}
