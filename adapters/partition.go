package adapters

import (
	"fmt"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// Partition is one of a scheduler's queues, with the limits that the scheduler
// itself sets there. Those bind the jobs in a reservation too.
type Partition struct {
	Name string `json:"name"`
	// Limits bind everyone, and those in Clients bind one client besides.
	Limits  Limits            `json:"limits,omitzero"`
	Clients map[string]Limits `json:"clients,omitempty"`
}

// Limits say which jobs a scheduler would refuse, or leave pending for ever.
type Limits struct {
	// Closed is set if no job would run. It is a clause such as "the partition debug has State=DOWN".
	Closed string  `json:"closed,omitzero"`
	Bounds []Bound `json:"bounds,omitempty"`
}

// What a Bound can count, besides a claim's resources.
const (
	Seconds = "seconds"
	Jobs    = "jobs"
)

// Scope is what a Bound applies to.
type Scope string

// The scopes.
const (
	MostPerJob  Scope = "job"
	LeastPerJob Scope = "least"
	MostPerNode Scope = "node"
	// MostOverTime bounds a job's amount multiplied by its seconds.
	MostOverTime Scope = "time"
	// MostAtOnce bounds the sum over the jobs that run at the same time.
	MostAtOnce Scope = "at_once"
)

// Scopes lists all of them.
var Scopes = []Scope{MostPerJob, LeastPerJob, MostPerNode, MostOverTime, MostAtOnce}

// Bound is one limit of a scheduler's.
type Bound struct {
	// Rule names it as the scheduler's admin would, as in "MaxTime=00:30:00 of the partition debug".
	Rule     string `json:"rule"`
	Scope    Scope  `json:"scope"`
	Resource string `json:"resource"`
	Amount   int64  `json:"amount"`
}

// Check returns a Fault if one job with all of a claim would break a limit.
func (l Limits) Check(c Claim) error {
	if l.Closed != "" {
		return agreement.Forbidden.Fault("would run no job: %s", l.Closed)
	}
	for _, b := range l.Bounds {
		if err := b.check(c); err != nil {
			return err
		}
	}
	return nil
}

func (b Bound) check(c Claim) error {
	need := c.jobAmount(b.Resource)
	asked := quantity(b.Resource, need)
	broken := need > b.Amount
	switch b.Scope {
	case LeastPerJob:
		broken = need < b.Amount && (b.Resource != api.Memory || need > 0) // a job that names no memory gets the site's default
	case MostPerNode:
		need = ceilDiv(need, max(1, int64(len(c.Hosts))))
		asked = quantity(b.Resource, need) + " on a node"
		broken = need > b.Amount
	case MostOverTime:
		asked += " for " + quantity(Seconds, c.Length())
		broken = need > b.Amount/max(1, c.Length())
	}
	if broken {
		return agreement.NeverFits.Fault("would not start a job of %s (%s)", asked, b.Rule)
	}
	return nil
}

// jobAmount returns how much of something the claim's job asks the scheduler for.
func (c Claim) jobAmount(resource string) int64 {
	switch resource {
	case Seconds:
		return c.Length()
	case Jobs:
		return 1
	case api.Nodes:
		return int64(len(c.Hosts))
	case api.Memory:
		return c.Memory
	case api.Cores:
		if c.Processes > 0 {
			return c.Processes
		}
		return c.Cores
	}
	if i := slices.IndexFunc(c.Resources, func(r agreement.Resource) bool { return r.Name == resource }); i >= 0 {
		return c.Resources[i].Amount
	}
	return 0
}

// quantity words an amount of something.
func quantity(resource string, amount int64) string {
	switch resource {
	case Seconds:
		return (time.Duration(amount) * time.Second).String()
	case api.Memory:
		return fmt.Sprintf("%d MiB of memory", ceilDiv(amount, 1<<20))
	}
	return fmt.Sprint(amount, " ", resource)
}
