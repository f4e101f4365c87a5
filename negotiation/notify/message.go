package notify

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
	"parley.example/parley/negotiation/outbox"
)

// maxSections is how many agreements a message tells of one by one.
const maxSections = 20

// message is what is sent. The most pressing section is first.
type message struct {
	sections []section
	omitted  int // sections
	console  string
}

// section is about one agreement. Its headline and lines have users' text, but no control characters.
type section struct {
	occasion api.Occasion
	headline string
	lines    []string
	link     string
}

// compose words what a bunch has on some occasions. The message has no sections if that is nothing.
func (s *Service) compose(b *bunch, owner string, on []api.Occasion) (message, error) {
	m := message{console: s.config.URL + "/#/agreements"}
	for _, story := range b.stories {
		if !story.started && !story.ended && len(story.reports) == 0 {
			continue
		}
		w := writer{story: story, on: on}
		var err error
		w.record, err = negotiation.ReadRecord(s.config.Store, story.id)
		if err == nil && story.ended {
			w.status, err = s.config.Agreements.Get(negotiation.Client{Name: owner}, story.id)
		}
		if agreement.CodeOf(err) == agreement.NotFound {
			continue
		}
		if err != nil {
			return m, err
		}
		if section := w.section(); section.occasion != "" {
			section.link = m.console + "/" + url.PathEscape(story.id)
			m.sections = append(m.sections, section)
		}
	}
	slices.SortStableFunc(m.sections, func(a, b section) int {
		return slices.Index(api.Occasions, b.occasion) - slices.Index(api.Occasions, a.occasion)
	})
	m.omitted = max(0, len(m.sections)-maxSections)
	m.sections = m.sections[:len(m.sections)-m.omitted]
	return m, nil
}

// writer words one story.
type writer struct {
	*story
	on     []api.Occasion
	record *negotiation.Record
	status api.Status // set if the story has ended
}

func (w writer) wants(occasion api.Occasion) bool { return slices.Contains(w.on, occasion) }

// section returns the zero value if there is nothing to tell.
func (w writer) section() section {
	name := cmp.Or(w.record.Name, w.id)
	failures, risks := w.reportsOf(api.OnFailure), w.reportsOf(api.OnRisk)
	var s section
	switch {
	case len(failures) > 0 && w.ended && w.status.Outcome == api.OutcomeFailed:
		s = section{occasion: api.OnFailure, headline: name + " has failed"}
	case len(failures) > 0:
		s = section{occasion: api.OnFailure, headline: name + " has had a failure" + onDate(failures)}
	case w.endIsNews():
		s = w.ending(name)
		risks = nil // they are over
	case len(risks) > 0 && !w.ended:
		s = section{occasion: api.OnRisk, headline: name + " is at risk" + onDate(risks)}
	case w.started && w.wants(api.OnStart):
		s = section{occasion: api.OnStart, headline: name + " has started"}
	default:
		return s
	}
	for _, r := range slices.Concat(failures, risks) {
		s.lines = append(s.lines, r.lines...)
		if more := r.count - len(r.lines); more > 0 {
			s.lines = append(s.lines, fmt.Sprintf("... and %d more like these", more))
		}
	}
	if w.ended {
		s.lines = append(s.lines, w.summary()...)
	}
	s.headline = plain(s.headline)
	for i, line := range s.lines {
		s.lines[i] = plain(line)
	}
	return s
}

// reportsOf leaves out a broken guarantee if a failed task is there to say the same.
func (w writer) reportsOf(occasion api.Occasion) []*report {
	if !w.wants(occasion) {
		return nil
	}
	reports := slices.DeleteFunc(slices.Clone(w.reports), func(r *report) bool { return occasions[r.Type] != occasion })
	isViolation := func(r *report) bool { return r.Type == negotiation.GuaranteeViolated }
	if len(reports) > 1 {
		return slices.DeleteFunc(reports, isViolation)
	}
	return reports
}

func onDate(reports []*report) string {
	if reports[0].Date == "" {
		return ""
	}
	return " on " + reports[0].Date
}

// endIsNews leaves out what is not work, such as an order in a market, and what was given up before it began.
func (w writer) endIsNews() bool {
	if !w.ended {
		return false
	}
	if w.status.State == api.Rejected {
		return w.record.Hold == nil && (w.wants(api.OnEnd) || w.wants(api.OnFailure))
	}
	return w.wants(api.OnEnd) && (w.memory.Started || w.status.State == api.Complete && len(w.status.Tasks) > 0)
}

func (w writer) ending(name string) section {
	switch {
	case w.status.State == api.Rejected:
		return section{occasion: api.OnFailure, headline: name + " was rejected", lines: []string{w.status.Problem}}
	case w.status.Outcome == api.OutcomeFailed:
		return section{occasion: api.OnFailure, headline: name + " has failed"}
	case w.status.Outcome == api.OutcomeDone:
		return section{occasion: api.OnEnd, headline: name + " is done"}
	}
	return section{occasion: api.OnEnd, headline: name + " has ended"}
}

// summary counts the tasks of an agreement that has ended, by their outcomes.
func (w writer) summary() []string {
	if bag := w.status.Bag; bag != nil {
		return []string{fmt.Sprintf("It has ended. Of its %d tasks, %d succeeded.", bag.Tasks, bag.Succeeded)}
	}
	counts := map[api.Outcome]int{}
	for _, task := range w.status.Tasks {
		counts[task.Outcome]++
	}
	var parts []string
	for _, outcome := range []api.Outcome{api.OutcomeDone, api.OutcomeFailed, api.OutcomeSkipped, api.OutcomeCancelled} {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprint(counts[outcome], " ", outcome))
		}
	}
	if parts == nil {
		return nil
	}
	return []string{"It has ended. Its tasks: " + strings.Join(parts, ", ") + "."}
}

// plain makes any text one short line.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf("%.400s", text))
}

func (m message) rest() string {
	if m.omitted == 0 {
		return ""
	}
	return fmt.Sprintf("There is news of %d more agreements: %s\n\n", m.omitted, m.console)
}

// letter returns the message as an email to an address.
func (m message) letter(address string) letter {
	subject := "Parley: " + m.sections[0].headline
	if others := len(m.sections) + m.omitted - 1; others > 0 {
		subject += fmt.Sprintf(" (and news of %d more)", others)
	}
	var body strings.Builder
	for _, s := range m.sections {
		fmt.Fprintln(&body, s.headline+".")
		for _, line := range s.lines {
			fmt.Fprintln(&body, "  "+line)
		}
		fmt.Fprint(&body, s.link, "\n\n")
	}
	fmt.Fprintf(&body, "%sTo stop these messages: parley notify remove %s\n", m.rest(), address)
	return letter{subject: subject, body: body.String()}
}

// chatText escapes what Slack would read as a link or a mention, and what would end a block of code.
var chatText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'")

// post returns the message as a call to a chat's hook. Users' text is in blocks of code, where chats read no markup.
func (m message) post(hook string) (*outbox.Message, error) {
	var text strings.Builder
	for _, s := range m.sections {
		lines := strings.Join(slices.Concat([]string{s.headline}, s.lines), "\n  ")
		fmt.Fprintf(&text, "```\n%s\n```\n%s\n", chatText.Replace(lines), s.link)
	}
	body, err := json.Marshal(struct {
		Text string `json:"text"`
	}{strings.TrimSpace(text.String() + m.rest())})
	return &outbox.Message{Address: hook, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}, err
}
