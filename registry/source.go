package registry

import (
	"cmp"
	"reflect"
)

// Source lists what a part of the service advertises at this moment. It is
// called before each read of the registry, so it must be quick, do no I/O and
// not call the registry. The registry keeps what it returns, which must not change.
type Source func() []Advertisement

type source struct {
	list Source
	last map[string]Advertisement // by id, as it was listed
}

// Include has a part of the service advertise itself. Each advertisement gets
// the id FAMILY/NAME, which is also its owner unless it names one. It stands for
// as long as the source lists it, and is not stored: the source has its own records.
func (r *Registry) Include(family string, list Source) {
	r.polling.Lock()
	defer r.polling.Unlock()
	r.sources[family] = &source{list: list}
}

func (r *Registry) refresh() {
	r.polling.Lock()
	defer r.polling.Unlock()
	for family, s := range r.sources {
		listed := make(map[string]Advertisement, len(s.last))
		now := r.config.Now()
		for _, a := range s.list() {
			if !a.Expires.IsZero() && !a.Expires.After(now) {
				continue
			}
			a.ID = family + "/" + a.Name
			a.Revision = 0
			a.Owner = cmp.Or(a.Owner, a.ID)
			listed[a.ID] = a
			if !reflect.DeepEqual(a, s.last[a.ID]) {
				r.publish(a)
			}
		}
		for id := range s.last {
			if _, still := listed[id]; !still {
				r.leave(id)
			}
		}
		s.last = listed
	}
}

func (r *Registry) publish(a Advertisement) {
	if err := a.complete(r.classes.Load()); err != nil {
		r.config.Log.Error("cannot advertise", "id", a.ID, "error", err)
		r.leave(a.ID)
	} else {
		r.enter(&a, true)
	}
}
