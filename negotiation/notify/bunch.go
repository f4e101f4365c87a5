package notify

import (
	"errors"
	"slices"
	"strings"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// memories has what each address has been told of each live agreement, by memoryKey.
const memories store.Table[memory] = "notified"

func memoryKey(recipient, agreement string) string { return recipient + "/" + agreement }

const (
	// maxLines is how many events of one kind a message quotes for an agreement. The rest are counted.
	maxLines = 5
	// maxTold bounds the memory of a standing series. The oldest go first.
	maxTold = 64
	// riskPause is how long a risk is not told again.
	riskPause = time.Hour
)

// dateMissed is the event of a series' date that does not fit. Its detail starts with the date.
const dateMissed = "series.missed"

// occasions says what an event is to a person. The end of a task counts only if the task has failed.
var occasions = map[api.EventType]api.Occasion{
	"task.started":                api.OnStart,
	"task.at-risk":                api.OnRisk,
	"task.warning":                api.OnRisk,
	"reservation.lost":            api.OnRisk,
	dateMissed:                    api.OnRisk,
	"task.ended":                  api.OnFailure,
	"bag.task-failed":             api.OnFailure,
	negotiation.GuaranteeViolated: api.OnFailure,
}

// memory keeps a thousand failed tasks from making a thousand messages.
type memory struct {
	Started bool    `json:"started,omitzero"`
	Told    []topic `json:"told,omitempty"`
}

// topic is one kind of event, for one date of a series or for all of another agreement.
type topic struct {
	Type api.EventType `json:"type"`
	Date string        `json:"date,omitempty"`
	At   int64         `json:"at"`
}

// story is the news of one agreement.
type story struct {
	id      string
	memory  memory
	started bool
	ended   bool
	reports []*report
}

// report is the events of one topic.
type report struct {
	topic
	count int
	lines []string
}

// bunch is the news for one message.
type bunch struct {
	store     store.Reader
	recipient string
	stories   []*story
	byID      map[string]*story
}

func newBunch(r store.Reader, recipient string) *bunch {
	return &bunch{store: r, recipient: recipient, byID: map[string]*story{}}
}

// add takes in an event, and reports whether it is news.
func (b *bunch) add(e api.Event) (bool, error) {
	occasion := occasions[e.Type]
	if occasion == "" && !e.Ends() || e.Type == "task.ended" && e.Phase != api.Failed {
		return false, nil
	}
	s, err := b.storyOf(e.Agreement)
	if err != nil {
		return false, err
	}
	switch {
	case e.Ends():
		s.ended = true
		return true, nil
	case occasion != api.OnStart:
		return s.report(e), nil
	case s.memory.Started:
		return false, nil
	}
	s.memory.Started = true
	s.started = true
	return true, nil
}

func (b *bunch) storyOf(id string) (*story, error) {
	if s := b.byID[id]; s != nil {
		return s, nil
	}
	s := &story{id: id}
	remembered, err := memories.Get(b.store, memoryKey(b.recipient, id))
	if err == nil {
		s.memory = *remembered
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	b.byID[id] = s
	b.stories = append(b.stories, s)
	return s, nil
}

// report adds a risk or a failure, unless an earlier message has told of its topic.
func (s *story) report(e api.Event) bool {
	t := topic{Type: e.Type, Date: dateOf(e), At: e.Time.Unix()}
	same := func(other topic) bool { return other.Type == t.Type && other.Date == t.Date }
	at := slices.IndexFunc(s.reports, func(r *report) bool { return same(r.topic) })
	if at < 0 {
		if slices.ContainsFunc(s.memory.Told, func(told topic) bool { return same(told) && told.silences(e) }) {
			return false
		}
		s.memory.Told = append(slices.DeleteFunc(s.memory.Told, same), t)
		s.memory.Told = s.memory.Told[max(0, len(s.memory.Told)-maxTold):]
		at = len(s.reports)
		s.reports = append(s.reports, &report{topic: t})
	}
	r := s.reports[at]
	r.count++
	if len(r.lines) < maxLines {
		r.lines = append(r.lines, e.Detail)
	}
	return true
}

// dateOf returns the date of a series that an event is about, or "".
func dateOf(e api.Event) string {
	if e.Type != dateMissed {
		return api.DateOf(e.Task)
	}
	date, _, _ := strings.Cut(e.Detail, " ")
	return date
}

// silences reports whether a topic that was told makes a later event of it no news.
func (t topic) silences(e api.Event) bool {
	if e.Type == dateMissed { // it comes once for each date
		return false
	}
	return occasions[t.Type] == api.OnFailure || e.Time.Sub(time.Unix(t.At, 0)) < riskPause
}

// save adds to a batch what has now been told.
func (b *bunch) save(batch *store.Batch) {
	for _, s := range b.stories {
		if key := memoryKey(b.recipient, s.id); s.ended {
			memories.Delete(batch, key)
		} else {
			memories.Put(batch, key, &s.memory)
		}
	}
}
