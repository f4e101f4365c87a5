package chains

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/conformance/swf"
	"parley.example/parley/slottable"
)

// job is a job of the log, or a task of a chain.
type job struct {
	submit, cpus, runtime, estimate int64
	start                           int64
	chain                           *chain // nil for a job of the log
	reserved                        bool
}

func (j *job) end() int64 { return j.start + j.runtime }

// at returns the time that the scheduler must set aside for the job if it starts at start.
func (j *job) at(start int64) slottable.Span {
	return slottable.Span{Start: start, End: start + j.estimate}
}

// site is a batch system with EASY backfilling and advance reservations.
type site struct {
	pool     adapters.Pool
	idle     int64
	profile  *slottable.Table // running jobs to their estimated ends, and reservations
	arrivals []swf.Job        // those still to come
	queue    []job
	running  []job // the next to end comes last
	reserved []adapters.Claim

	changes int  // counts the changes to the profile
	settled bool // no queued job can start

	measured     slottable.Span // the submit times of the jobs whose waits count
	waits, count int64
	survey       adapters.Survey // kept for its buffers
}

func newSite(cpus int64, arrivals []swf.Job, measured slottable.Span) *site {
	return &site{pool: adapters.Pool{Nodes: cpus, CoresPerNode: 1}, idle: cpus, profile: slottable.New(cpus), arrivals: arrivals, measured: measured}
}

// next returns when a job next arrives or ends.
func (s *site) next() int64 {
	next := slottable.Never
	if len(s.arrivals) > 0 {
		next = s.arrivals[0].Submit
	}
	if n := len(s.running); n > 0 {
		next = min(next, s.running[n-1].end())
	}
	return next
}

// finish ends the jobs that are due, and reports whether there were any.
func (s *site) finish(now int64, taskEnded func(*chain)) (ended bool) {
	for n := len(s.running) - 1; n >= 0 && s.running[n].end() == now; n-- {
		j := &s.running[n]
		s.running = s.running[:n]
		s.idle += j.cpus
		ended = true
		if j.reserved {
			s.release(j.chain.booked[j.chain.done].Claim)
		} else {
			s.profile.Release(j.at(j.start), slottable.Amounts{j.cpus})
			s.changed()
		}
		if j.chain != nil {
			taskEnded(j.chain)
		}
	}
	return ended
}

// admit queues the jobs of the log that are due.
func (s *site) admit(now int64) {
	for ; len(s.arrivals) > 0 && s.arrivals[0].Submit == now; s.arrivals = s.arrivals[1:] {
		a := &s.arrivals[0]
		s.enqueue(job{submit: now, cpus: a.CPUs, runtime: a.Runtime, estimate: a.Estimate})
	}
}

func (s *site) enqueue(j job) {
	s.queue = append(s.queue, j)
	s.settled = s.settled && j.cpus > s.idle
}

func (s *site) changed() {
	s.changes++
	s.settled = false
}

func (s *site) reserve(c adapters.Claim) {
	s.reserved = append(s.reserved, c)
	s.profile.Occupy(c.Span, slottable.Amounts{c.Cores})
	s.changed()
}

func (s *site) release(c adapters.Claim) {
	i := slices.IndexFunc(s.reserved, c.Equal)
	s.reserved = slices.Delete(s.reserved, i, i+1)
	s.profile.Release(c.Span, slottable.Amounts{c.Cores})
	s.changed()
}

// backfill starts each queued job that fits now for its whole estimate, without
// delaying the first one that does not.
func (s *site) backfill(now int64) {
	if s.settled {
		return
	}
	var hold slottable.Span // of the first blocked job, found only once another could pass it
	waiting := 0
	for i := range s.queue {
		j := &s.queue[i]
		fits := j.cpus <= s.idle && s.profile.Fits(j.at(now), slottable.Amounts{j.cpus})
		if first := &s.queue[0]; fits && waiting > 0 {
			if hold.End == 0 {
				hold = first.at(s.profile.Earliest(now, first.estimate, slottable.Amounts{first.cpus}))
			}
			both := slottable.Span{Start: hold.Start, End: min(hold.End, now+j.estimate)}
			fits = both.Length() <= 0 || s.profile.Fits(both, slottable.Amounts{first.cpus + j.cpus})
		}
		if fits {
			s.profile.Occupy(j.at(now), slottable.Amounts{j.cpus})
			s.changed()
			s.start(*j, now)
			continue
		}
		if waiting < i {
			s.queue[waiting] = *j
		}
		waiting++
	}
	s.queue = s.queue[:waiting]
	s.settled = true
}

// start runs a job for which the profile has room.
func (s *site) start(j job, now int64) {
	j.start = now
	s.idle -= j.cpus
	i := len(s.running)
	for i > 0 && s.running[i-1].end() <= j.end() {
		i--
	}
	s.running = slices.Insert(s.running, i, j)
	if j.chain == nil && j.submit >= s.measured.Start && j.submit < s.measured.End {
		s.waits = s.waits + now - j.submit
		s.count++
	}
}

// view returns the site as Parley would see it, if the queue held only the jobs
// that were submitted by a given time.
func (s *site) view(now, submittedBy int64) adapters.View {
	v := &s.survey
	v.Pool = &s.pool
	v.Running = v.Running[:0]
	v.Queued = v.Queued[:0]
	for i := range s.running {
		if j := &s.running[i]; !j.reserved {
			v.Running = append(v.Running, adapters.Job{Cores: j.cpus, Seconds: j.start + j.estimate - now})
		}
	}
	for i := 0; i < len(s.queue) && s.queue[i].submit <= submittedBy; i++ {
		v.Queued = append(v.Queued, adapters.Job{Cores: s.queue[i].cpus, Seconds: s.queue[i].estimate})
	}
	return adapters.NewView(v, adapters.Policy{}, nil, s.reserved, now)
}
