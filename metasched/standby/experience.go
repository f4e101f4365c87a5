package standby

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"parley.example/parley/internal/store"
)

// experiences is by experienceKey.
const experiences store.Table[experience] = "standby-experience"

const (
	// remembered is how many runs of a configuration are learned from.
	remembered = 200
	// A run is allowed at least leastAllowance times its stated length. Runs that took
	// longer raise that to at most mostAllowance, since a client's parameters may be why.
	leastAllowance, mostAllowance = 1.2, 2
)

// experience is the latest runs of a configuration: for each, what it took over
// what its stated length and its share said that it would.
type experience []float64

// experienceKey starts the learning anew when a configuration is changed.
func experienceKey(application string, c *Configuration) string {
	text, _ := json.Marshal(c, json.Deterministic(true)) // it was decoded from JSON
	return fmt.Sprintf("%s/%.8x", application, sha256.Sum256(text))
}

// allowance returns the factor on the stated length that 99 of 100 runs should keep within.
func (e experience) allowance() float64 {
	if len(e) == 0 {
		return leastAllowance
	}
	const headroom = 1.05
	return min(mostAllowance, max(leastAllowance, headroom*slices.Sorted(slices.Values(e))[len(e)*99/100]))
}

// confidence returns the chance that the next run keeps within a factor, by Laplace's rule of succession.
func (e experience) confidence(factor float64) float64 {
	kept := 0
	for _, took := range e {
		if took <= factor {
			kept++
		}
	}
	return float64(kept+1) / float64(len(e)+2)
}

func (p *Provider) experienceOf(key string) experience {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.learned[key]
}

func (p *Provider) learn(b *store.Batch, key string, took float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.learned[key]
	e = append(slices.Clone(e[max(0, len(e)+1-remembered):]), took)
	p.learned[key] = e
	experiences.Put(b, key, &e)
}
