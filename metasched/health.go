package metasched

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
)

// trouble is what a foreign site's state means for one of our reservations.
type trouble struct {
	reason  string
	certain bool // it will not pass by itself
}

// troubles are those of one reservation, by node.
type troubles map[string]trouble

// usage is what a site has shown of the jobs in one of our reservations.
type usage struct {
	busy        int64 // when there last was one
	needs       int64 // when the longest would reach its time limit
	coreSeconds int64 // that jobs have had, going by the surveys since the service started
}

// assess returns the trouble that a survey shows for our held reservations, by key.
func assess(survey *adapters.Survey, book map[string]*reservation, site string, now int64) map[string]troubles {
	down, claimed := map[string]bool{}, map[string][]*adapters.Reservation{}
	for _, n := range survey.Nodes {
		down[n.Name] = n.Down
	}
	for i, entry := range survey.Reservations {
		for _, host := range entry.Hosts {
			if entry.Key == "" {
				claimed[host] = append(claimed[host], &survey.Reservations[i])
			}
		}
	}
	found := map[string]troubles{}
	for key, r := range book {
		here := troubles{}
		for _, host := range r.Hosts {
			switch {
			case r.State != held || r.End <= now:
			case slices.ContainsFunc(claimed[host], func(o *adapters.Reservation) bool { return o.Start < r.End && max(r.Start, now) < o.End }):
				here[host] = trouble{fmt.Sprintf("the admin of %s has reserved its node %s for something else", site, host), true}
			case down[host]:
				here[host] = trouble{reason: fmt.Sprintf("its node %s at %s is down", host, site)}
			}
		}
		if len(here) > 0 {
			found[key] = here
		}
	}
	return found
}

// noteHealth takes in a survey's troubles and jobs, and returns the agreements
// for which something is new. It needs Provider.mu.
func (s *site) noteHealth(survey *adapters.Survey, found map[string]troubles, now int64) (affected []string) {
	used := map[string]usage{}
	for key := range s.book {
		if was := s.activity[key]; was.busy > 0 {
			used[key] = usage{busy: was.busy, coreSeconds: was.coreSeconds}
		}
	}
	for _, j := range survey.Running {
		if u := used[j.Reservation]; j.Reservation != "" {
			if u.busy, u.needs = now, max(u.needs, now+j.Seconds); j.Seconds > 0 && len(j.Hosts) > 0 {
				u.coreSeconds += j.Cores * (now - s.heard)
			}
			used[j.Reservation] = u
		}
	}
	for key, r := range s.book {
		was := s.activity[key]
		overruns := used[key].needs > r.End+overrunSlack && was.needs <= r.End+overrunSlack
		if r.State == held && (overruns || s.silent || !maps.Equal(found[key], s.troubles[key])) {
			affected = append(affected, r.Owner)
		}
	}
	s.troubles, s.activity, s.heard, s.silent = found, used, now, false
	return affected
}

// noteSilence returns the agreements at a site that has just been silent for
// longer than the grace period. It needs Provider.mu.
func (s *site) noteSilence(now int64, grace time.Duration) (affected []string) {
	if s.silent || now-s.heard < int64(grace.Seconds()) {
		return nil
	}
	s.silent = true
	for _, r := range s.book {
		if r.State == held {
			affected = append(affected, r.Owner)
		}
	}
	return affected
}

// troubleWith returns what is known to be wrong with a task's reservation.
func (p *Provider) troubleWith(t *task) trouble {
	s := p.site(t.Site)
	if s == nil {
		return trouble{fmt.Sprintf("its site, %s, is no longer configured", t.Site), true}
	}
	if !s.foreign() {
		return trouble{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.silent {
		return trouble{reason: fmt.Sprintf("%s has not answered since %s", t.Site, formatTime(s.heard))}
	}
	var worst trouble
	for _, host := range t.Hosts {
		if found := s.troubles[t.Reservation][host]; worst.reason == "" || found.certain && !worst.certain {
			worst = found
		}
	}
	return worst
}

// overrunSlack is how far, in seconds, a job's limit may reach past its
// reservation without a warning. Limits are whole minutes.
const overrunSlack = 2 * 60

func (p *Provider) usageOf(t *task) (u usage, known bool) {
	s := p.site(t.Site)
	if s == nil {
		return u, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return s.activity[t.Reservation], s.problem == nil
}

// idleTimes returns when a task's owner is warned, and when it is released, if
// nothing runs in it. What ran before the service started is not known.
func (p *Provider) idleTimes(t *task) (warn, release int64) {
	u, _ := p.usageOf(t)
	since := max(t.Start, u.busy, p.started)
	return since + t.IdleFor*2/3, since + t.IdleFor
}

// warning returns what the owner of a bare reservation that has begun should
// know, and a time that identifies it.
func (p *Provider) warning(id string, t *task, now int64) (string, int64) {
	if u, _ := p.usageOf(t); u.needs > t.End+overrunSlack && !t.Packed {
		more := (time.Duration(u.needs-t.End)*time.Second + time.Minute - 1).Truncate(time.Minute)
		return fmt.Sprintf("has a job that will be killed at %s, %s before its time limit; to avoid that: parley extend %s %s --task %s",
			formatTime(t.End), more, id, more, t.Name), t.End
	}
	if warn, release := p.idleTimes(t); t.IdleFor > 0 && now >= warn {
		return fmt.Sprintf("is idle, and will be released at %s unless a job starts in it", formatTime(release)), release
	}
	return "", 0
}

// watchUsage warns the owner of a bare reservation that has begun, and releases
// it if it has been idle for as long as was agreed.
func (a *live) watchUsage(ctx context.Context, i int) {
	t := a.tasks[i]
	if warn, _ := a.idleTimes(t); t.IdleFor > 0 && a.now >= warn {
		a.freshen(ctx, func(s *site) bool { return s.Name == t.Site })
	}
	_, known := a.usageOf(t)
	if _, release := a.idleTimes(t); t.IdleFor > 0 && known && a.now >= release && t.Warned == release {
		a.finish(i, api.Cancelled, fmt.Sprintf("it was released, as agreed, after %d s with nothing running", t.IdleFor))
	} else if text, mark := a.warning(a.record.ID, t, a.now); text != "" && mark != t.Warned {
		t.Warned, a.touched[i] = mark, true
		a.emit(TaskWarning, t, "%s", text)
	}
}
