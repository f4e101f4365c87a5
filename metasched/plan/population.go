package plan

import (
	"math/rand/v2"
	"slices"
)

const (
	// A population is as large as leaves time for this many generations.
	generations                  = 100
	minPopulation, maxPopulation = 4, 50
	// Two individuals are alike at first if their tasks' starts differ by this share of the plan's length, on average.
	firstRadius = 0.05
)

// population is the individuals that may have children. Of two that are alike, it keeps only the
// fitter. What counts as alike narrows to nothing as the search goes on, so it explores at first
// and converges only at the end (Segura, Coello, Segredo and Aguirre, 2016).
type population struct {
	members []individual // the fittest first
	size    int
	radius  float64 // at first, as a sum over the tasks
}

// newPopulation returns the population for a search that has time for so many children, and whose plans have about the given length.
func newPopulation(founder individual, children int, length int64) population {
	size := min(max(children/generations, minPopulation), maxPopulation)
	// A short search has no time to come back from far away.
	reach := firstRadius * float64(size) / maxPopulation
	return population{[]individual{founder}, size, reach * float64(length) * float64(len(founder.spans))}
}

func (p *population) fittest() individual { return p.members[0] }

// parent returns the fitter of two members.
func (p *population) parent(random *rand.Rand) individual {
	return p.members[min(random.IntN(len(p.members)), random.IntN(len(p.members)))]
}

// admit lets a child in, unless it is the worst or a fitter member is like it. The progress of
// the search runs from 0 to 1. It returns how many starts it compared.
func (p *population) admit(child individual, progress float64) (compared int) {
	at, _ := slices.BinarySearchFunc(p.members, child, func(a, b individual) int { return a.compare(b.draft) })
	if at == p.size {
		return 0
	}
	radius := int64(p.radius * max(0, 1-progress))
	alike := func(member individual) bool {
		compared += len(child.spans)
		return child.within(radius, member.draft)
	}
	if slices.ContainsFunc(p.members[:at], alike) {
		return compared
	}
	unlike := slices.DeleteFunc(p.members[at:], alike)
	p.members = slices.Insert(p.members[:at+len(unlike)], at, child)
	p.members = p.members[:min(p.size, len(p.members))]
	return compared
}

// within reports whether the starts of two drafts differ by no more than so many seconds in all.
func (d *draft) within(seconds int64, other *draft) bool {
	for i, span := range d.spans {
		difference := span.Start - other.spans[i].Start
		seconds -= max(difference, -difference)
		if seconds < 0 {
			return false
		}
	}
	return true
}
