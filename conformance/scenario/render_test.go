package scenario

import (
	"fmt"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// names gives random ids names that stay the same from run to run. $a is the
// agreement that a request named a, $k1 the first key that was printed, and
// $alternative the offer in the last refusal.
type names struct {
	mu     sync.Mutex
	values map[string]string // by name
	keys   int
}

var (
	variable = regexp.MustCompile(`\$\w+`)
	randomID = regexp.MustCompile(`parley-[a-z2-7]{8}|[0-9a-f]{8}-[0-9a-f-]{27}`)
)

func (n *names) set(name, value string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.values == nil {
		n.values = map[string]string{}
	}
	n.values["$"+name] = value
}

func (n *names) expand(text string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return variable.ReplaceAllStringFunc(text, func(name string) string { return n.values[name] })
}

func (n *names) nameOf(id string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, value := range n.values {
		if value == id {
			return name
		}
	}
	return ""
}

func (n *names) shorten(text string) string {
	return randomID.ReplaceAllStringFunc(strings.ReplaceAll(text, "2031-03-03T", "@"), func(id string) string {
		if n.nameOf(id) == "" && strings.HasPrefix(id, "parley-") {
			n.keys++
			n.set(fmt.Sprint("k", n.keys), id)
		}
		if name := n.nameOf(id); name != "" {
			return name
		}
		return "$_"
	})
}

// render prints a response briefly. If name is not empty, it names the id in it.
func (n *names) render(name string, response *httptest.ResponseRecorder) string {
	var shape struct {
		ID    string           `json:"id"`
		Items []jsontext.Value `json:"items"`
	}
	body := response.Body.Bytes()
	_ = json.Unmarshal(body, &shape) // what is not JSON is printed as it is
	if name != "" {
		n.set(name, shape.ID)
	}
	text := fmt.Sprint(response.Code, " ")
	if shape.Items == nil {
		return n.shorten(text + n.renderValue(body))
	}
	text += fmt.Sprint(len(shape.Items), " items\n")
	for _, item := range shape.Items {
		text += n.renderValue(item)
	}
	return n.shorten(text)
}

func (n *names) renderValue(value []byte) string {
	var problem agreement.Problem
	if json.Unmarshal(value, &problem) == nil && problem.Code != "" {
		text := fmt.Sprintf("%s: %s\n", problem.Code, problem.Detail)
		if problem.Alternative != nil {
			n.set("alternative", problem.Alternative.Offer)
			text += "  alternative: " + renderStatus(problem.Alternative.Plan)
		}
		return text
	}
	var env api.Environment
	if json.Unmarshal(value, &env) == nil && env.Variables != nil {
		return fmt.Sprintln(env.Task.Name, env.Variables[len(env.Variables)-2:])
	}
	var negotiation agreement.Negotiation
	if json.Unmarshal(value, &negotiation) == nil && negotiation.Offers != nil {
		text := []string{fmt.Sprintln("negotiation", negotiation.ID, "open:", negotiation.Open)}
		for _, o := range negotiation.Offers {
			text = append(text, renderOffer(o))
		}
		return strings.Join(text, "")
	}
	var offer agreement.NegotiationOffer
	if json.Unmarshal(value, &offer) == nil && offer.Creator != "" {
		return renderOffer(&offer)
	}
	var status api.Status
	if json.Unmarshal(value, &status) == nil && status.Template != "" {
		return renderStatus(status)
	}
	return strings.TrimSpace(string(value)) + "\n"
}

func renderOffer(o *agreement.NegotiationOffer) string {
	text := strings.Join(strings.Fields(fmt.Sprintln(o.ID, "to", o.CounterOfferTo, o.State, o.Concession, o.Reason)), " ") + "\n"
	if o.Plan != nil {
		_, tasks, _ := strings.Cut(renderStatus(*o.Plan), "\n")
		text += tasks
	}
	return text
}

func clockSpan(start, end time.Time) string {
	format := func(t time.Time) string {
		text := strings.TrimSuffix(t.UTC().Format("Jan2T15:04:05"), ":00")
		return strings.TrimPrefix(text, "Mar3T")
	}
	return format(start) + "-" + format(end)
}

func renderStatus(s api.Status) string {
	var out strings.Builder
	line := func(words ...string) {
		fmt.Fprintln(&out, "  "+strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	fmt.Fprintln(&out, strings.TrimSpace(string(s.State)+" "+s.ID))
	for _, t := range s.Tasks {
		size := fmt.Sprint(t.Resources[api.Cores], "c")
		if len(t.Hosts) > 0 {
			size = strings.Join(t.Hosts, ",")
		}
		if t.Phase == api.Skipped { // where it was last planned is a matter of chance
			line(t.Name, string(t.ReservationState), string(t.Phase))
			continue
		}
		line(t.Name, t.Site, clockSpan(t.Start, t.End), size, string(t.State), string(t.ReservationState), string(t.Phase))
	}
	for _, g := range s.Guarantees {
		if g.State != api.NotDetermined {
			line("guarantee", g.Name, string(g.State))
		}
	}
	if len(s.Chosen) > 0 {
		line("chosen:", strings.Join(s.Chosen, " "))
	}
	for _, note := range slices.Concat(s.Remarks(), s.Notes, s.Warnings) {
		line("note:", note)
	}
	if s.Cost != nil {
		line("cost:", s.Cost.String())
	}
	if s.Problem != "" {
		line("problem:", s.Problem)
	}
	return out.String()
}
