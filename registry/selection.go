package registry

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/negotiation"
	"parley.example/parley/registry/service"
)

// The constants of the formula in docs/registry.md.
const (
	neutral      = 0.5  // a preference that is not stated, and a newcomer's satisfaction
	learningRate = 0.2  // how far one choice moves what is learned
	halfLife     = 3600 // of load, in seconds
	heavyLoad    = 10   // halves a score
)

// Preferences say how much an agent wants to deal, from 0 to 1.
type Preferences struct {
	Agents  map[string]float64 `json:"agents,omitempty"`  // by the other's name
	Queries map[Kind]float64   `json:"queries,omitempty"` // by the kind of advertisement that is dealt in
	Default *float64           `json:"default,omitzero"`
}

// Standing is the record that the registry keeps of an agent, from the final choices that
// clients report.
type Standing struct {
	Satisfaction float64 `json:"satisfaction"`
	// Load counts the times that the agent was chosen, with older choices counting less. It was
	// last brought up to date at LoadAt.
	Load    float64         `json:"load"`
	LoadAt  int64           `json:"load_at,omitzero"`
	Choices map[string]Bond `json:"choices,omitempty"` // its own, by the other's name
}

// Bond is an agent's preference for another agent, as learned from its choices.
type Bond struct {
	Preference float64 `json:"preference"`
	At         int64   `json:"at"`
}

// preference returns how much a wants to deal with another in a kind of advertisement.
func (a *Agent) preference(other string, kind Kind) float64 {
	forAgent, stated := a.Preferences.Agents[other]
	if !stated {
		var bond Bond
		bond, stated = a.Choices[other]
		forAgent = bond.Preference
	}
	switch forKind, typed := a.Preferences.Queries[kind]; {
	case stated && typed:
		return (forAgent + forKind) / 2
	case stated:
		return forAgent
	case typed:
		return forKind
	case a.Preferences.Default != nil:
		return *a.Preferences.Default
	}
	return neutral
}

func (s *Standing) load(now int64) float64 {
	if s.Load == 0 {
		return 0
	}
	return s.Load * math.Exp2(float64(min(0, s.LoadAt-now))/halfLife)
}

// ranking scores advertisers for one asker, and remembers each score.
type ranking struct {
	asker  *Agent
	kind   Kind
	now    int64
	scores []float64 // by the party's number: one more than the score in millionths, or zero until it is known
}

func (r *Registry) newRanking(asker string, kind Kind) *ranking {
	return &ranking{asker: r.agent(asker), kind: kind, now: r.now(), scores: make([]float64, len(r.parties))}
}

func (k *ranking) score(p *party) float64 {
	if k.scores[p.number] == 0 {
		weight := (1 + p.Satisfaction - k.asker.Satisfaction) / 2 // the asker's; more if it is the less satisfied
		balance := weight*k.asker.preference(p.Name, k.kind) + (1-weight)*p.preference(k.asker.Name, k.kind)
		k.scores[p.number] = 1 + math.Round(1e6*balance/(1+p.load(k.now)/heavyLoad))
	}
	return (k.scores[p.number] - 1) / 1e6
}

type candidate struct {
	id, operation string
	revision      int64
	owner         *party
	degree        service.Degree
	score, cost   float64
}

func (c *candidate) before(other *candidate) bool {
	switch {
	case c.degree != other.degree:
		return c.degree > other.degree
	case c.score != other.score:
		return c.score > other.score
	case math.IsNaN(c.cost) != math.IsNaN(other.cost):
		return math.IsNaN(other.cost)
	case c.cost < other.cost || c.cost > other.cost:
		return c.cost < other.cost
	}
	return c.id < other.id
}

// podium keeps the best candidates so far, in order.
type podium struct {
	ranked  []candidate
	limit   int
	oneEach bool // of each owner
}

func (p *podium) full() bool { return len(p.ranked) == p.limit }

func (p *podium) last() *candidate { return &p.ranked[len(p.ranked)-1] }

func (p *podium) offer(c *candidate) {
	if p.full() && !c.before(p.last()) {
		return
	}
	at := len(p.ranked)
	for i := 0; p.oneEach && i < len(p.ranked); i++ {
		if p.ranked[i].owner == c.owner {
			at = i
			if !c.before(&p.ranked[i]) {
				return
			}
			break
		}
	}
	if at == p.limit {
		at--
	} else if at == len(p.ranked) {
		p.ranked = append(p.ranked, candidate{})
	}
	for ; at > 0 && c.before(&p.ranked[at-1]); at-- {
		p.ranked[at] = p.ranked[at-1]
	}
	p.ranked[at] = *c
}

// Choose records a client's final choice of an advertisement, and returns the client's agent.
// Choosing the same advertiser again within an hour changes nothing, so that nobody can lower
// a rival's rank by inflating its load.
func (r *Registry) Choose(client negotiation.Client, id string) (*Agent, error) {
	a, err := r.Advertisement(id)
	if err != nil {
		return nil, err
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	chooser, err := r.Agent(client, client.Name)
	if err != nil {
		return nil, err
	}
	if a.Owner == client.Name {
		return nil, agreement.Invalid.Fault("the advertisement %s is your own", id)
	}
	now := r.now()
	bond, again := chooser.Choices[a.Owner]
	if again && now < bond.At+halfLife {
		return chooser, nil
	}
	if !again {
		bond.Preference = *cmp.Or(chooser.Preferences.Default, new(neutral))
	}
	r.mu.RLock()
	chosen := *r.agent(a.Owner)
	r.mu.RUnlock()
	chooser.Satisfaction += learningRate * (chooser.preference(chosen.Name, a.Kind) - chooser.Satisfaction)
	chosen.Satisfaction += learningRate * (chosen.preference(chooser.Name, a.Kind) - chosen.Satisfaction)
	chosen.Load = chosen.load(now) + 1
	chosen.LoadAt = now
	choices := map[string]Bond{}
	maps.Copy(choices, chooser.Choices)
	if len(choices) >= maxPreferences && !again {
		delete(choices, slices.MinFunc(slices.Collect(maps.Keys(choices)), func(a, b string) int {
			return cmp.Or(cmp.Compare(choices[a].At, choices[b].At), strings.Compare(a, b))
		}))
	}
	chooser.Choices = choices
	choices[a.Owner] = Bond{bond.Preference + learningRate*(1-bond.Preference), now}
	return chooser, r.save(chooser, &chosen)
}
