package mapping

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestTheBoundExcludesNoPlanThatExists(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		p := &Problem{Work: make([][]float64, 2)}
		for range 1 + random.IntN(12) {
			p.Work[0], p.Work[1] = append(p.Work[0], 1+99*random.Float64()), append(p.Work[1], 1+99*random.Float64())
		}
		for range 1 + random.IntN(4) {
			p.Machines = append(p.Machines, Machine{Kind: random.IntN(2), Speed: 1 + random.Float64(), From: 50 * random.Float64(), To: math.Inf(1)})
		}
		if end := Best(p).End; p.bound().excludes(end+1e-6) || !p.bound().excludes(0) {
			t.Fatalf("%+v can end at %v, and not at 0, but the bound is %+v", p, end, p.bound())
		}
	}
}
