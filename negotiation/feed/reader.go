package feed

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
)

// FromNow is the position of a reader that wants no past events.
const FromNow = "now"

// Limits on a filter's types.
const (
	maxTypes     = 32
	maxTypeBytes = 255
)

var typeFamilies = []string{"agreement.", "task.", "reservation.", "series.", "guarantee.", "run.", "bag.", "market.", "team."}

// Reader follows the events that a filter selects. It is for one goroutine.
type Reader struct {
	// Position is the id of the last event that was read or skipped.
	Position uint64

	log    *Log
	filter api.EventFilter
	owner  string // a client, or everyone
	public bool   // whether the filter can select events that have no owner
}

// Reader returns a reader of one owner's events, and of the public ones that the
// filter names. After is an event's id, FromNow, or empty for all. The caller must
// have checked that its client may see those events.
func (l *Log) Reader(owner string, filter api.EventFilter, after string) (*Reader, error) {
	if err := checkTypes(filter.Types); err != nil {
		return nil, err
	}
	position, err := l.parsePosition(after)
	if err != nil {
		return nil, err
	}
	if filter.Everyone {
		owner = everyone
	}
	public := len(filter.Types) > 0 || IsPublicSubject(filter.Agreement)
	return &Reader{Position: position, log: l, filter: filter, owner: owner, public: public}, nil
}

// IsPublicSubject reports whether a filter's Agreement names something public,
// such as "market/spot", instead of an agreement.
func IsPublicSubject(subject string) bool { return strings.Contains(subject, "/") }

func checkTypes(prefixes []string) error {
	badLength := func(prefix string) bool { return prefix == "" || len(prefix) > maxTypeBytes }
	if len(prefixes) > maxTypes || slices.ContainsFunc(prefixes, badLength) {
		return agreement.Malformed.In("type", "give up to %d prefixes, each of 1 to %d bytes", maxTypes, maxTypeBytes)
	}
	if slices.ContainsFunc(prefixes, unknownType) {
		return agreement.Malformed.In("type", "every type starts with one of %s", strings.Join(typeFamilies, " "))
	}
	return nil
}

func unknownType(prefix string) bool {
	return !slices.ContainsFunc(typeFamilies, func(family string) bool {
		return strings.HasPrefix(family, prefix) || strings.HasPrefix(prefix, family)
	})
}

func (l *Log) parsePosition(after string) (uint64, error) {
	if after == "" {
		return 0, nil
	}
	last, err := readCounter(l.store, lastEvent)
	if err != nil || after == FromNow {
		return last, err
	}
	position, err := strconv.ParseUint(after, 10, 64)
	if err != nil {
		return 0, agreement.Malformed.Fault("%.40q is neither an event's id nor %q", after, FromNow)
	}
	if position > last {
		return 0, agreement.Invalid.Fault("there is no event %d to resume from: the last is %d", position, last)
	}
	return position, nil
}

// Next returns one or more events, and waits for them if it must.
func (r *Reader) Next(ctx context.Context) ([]api.Event, error) {
	for ctx.Err() == nil {
		// The reader watches before it reads, so that it misses no event that lands in between.
		ownLanded := r.log.watch(r.owner)
		var publicLanded <-chan struct{}
		if r.public {
			publicLanded = r.log.watch(public)
		}
		if err := r.skipOthers(); err != nil {
			return nil, err
		}
		found, more, err := r.readPage()
		if err != nil || len(found) > 0 {
			return found, err
		}
		if more {
			continue
		}
		select {
		case <-ownLanded:
		case <-publicLanded:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// skipOthers moves the reader past the pages that have no event for it.
func (r *Reader) skipOthers() error {
	// The index is complete only up to the events that had landed before it was read.
	target := r.log.lastDurable()
	if r.owner == everyone || target < r.Position+pageSize {
		return nil
	}
	owners := []string{r.owner}
	if r.public {
		owners = append(owners, public)
	}
	for _, owner := range owners {
		position, err := r.log.beforeNextPage(owner, r.Position)
		if err != nil {
			return err
		}
		target = min(target, position)
	}
	r.Position = target
	return nil
}

// beforeNextPage returns the position, at or after a given one, from which the
// owner's next event is at most a page away. It is the largest number if there is no such event.
func (l *Log) beforeNextPage(owner string, position uint64) (uint64, error) {
	within := store.Range{Prefix: indexPrefix(owner), Limit: 1}
	current := (position + 1) / pageSize
	if current > 0 {
		within.After = indexKey(owner, current-1)
	}
	entries, err := l.store.Scan(index, within)
	if err != nil || len(entries) == 0 {
		return math.MaxUint64, err
	}
	page := pageOf(entries[0].Key)
	if page == current {
		return position, nil
	}
	return page*pageSize - 1, nil
}

// readPage returns the selected events among the next few, and whether more may follow at once.
func (r *Reader) readPage() (found []api.Event, more bool, err error) {
	entries, err := r.log.store.Scan(string(events), store.Range{After: number(r.Position), Limit: pageSize})
	if err != nil {
		return nil, false, err
	}
	mayMatch := r.prefilter()
	for _, entry := range entries {
		// Retention may have dropped events, so the next id is not always one more.
		r.Position, _ = strconv.ParseUint(entry.Key, 10, 64)
		if !mayMatch(entry.Value) {
			continue
		}
		var e api.Event
		if err := json.Unmarshal(entry.Value, &e); err != nil {
			return nil, false, err
		}
		if r.selects(e) {
			found = append(found, e)
		}
	}
	return found, len(entries) == pageSize, nil
}

var publicMention = []byte(`"owner":""`)

// prefilter returns a quick test that every selected event's JSON passes. It saves
// decoding the others, which is most of the cost of reading.
func (r *Reader) prefilter() func(encoded []byte) bool {
	subject := []byte(r.filter.Agreement)
	var owner []byte
	if r.owner != everyone {
		owner, _ = json.Marshal(r.owner) // a name that cannot be encoded gives nil, which passes all
	}
	return func(encoded []byte) bool {
		if !bytes.Contains(encoded, subject) {
			return false
		}
		return bytes.Contains(encoded, owner) || r.public && bytes.Contains(encoded, publicMention)
	}
}

func (r *Reader) selects(e api.Event) bool {
	if r.filter.Agreement != "" && e.Agreement != r.filter.Agreement {
		return false
	}
	hasType := func(prefix string) bool { return strings.HasPrefix(string(e.Type), prefix) }
	if len(r.filter.Types) > 0 && !slices.ContainsFunc(r.filter.Types, hasType) {
		return false
	}
	if e.Owner == public {
		return r.public
	}
	return r.owner == everyone || r.owner == e.Owner
}
