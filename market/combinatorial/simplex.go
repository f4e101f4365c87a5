package combinatorial

import "math"

// cut is the constraint that the weighted sum of the variables is at least floor.
type cut struct {
	weights []float64
	floor   float64
}

// minimise solves a linear program with few variables and many constraints, by
// the dual simplex method. It starts at the corner of the variables' bounds
// that the costs prefer, and asks for the most violated constraint until there
// is none.
func minimise(costs, corner []float64, violated func(x []float64) (cut, bool)) []float64 {
	n := len(costs)
	x := append([]float64(nil), corner...)
	// Moving along edges[i] loosens the ith tight constraint, and costs duals[i].
	edges := make([][]float64, n)
	duals := make([]float64, n)
	slopes := make([]float64, n)
	for i, cost := range costs {
		edges[i] = make([]float64, n)
		edges[i][i] = math.Copysign(1, cost)
		duals[i] = math.Abs(cost)
	}
	for range 50 * n { // ties can cycle
		c, ok := violated(x)
		if !ok {
			break
		}
		leaving := -1
		for i, edge := range edges {
			slopes[i] = dot(c.weights, edge)
			if slopes[i] > 1e-9 && (leaving < 0 || duals[i]/slopes[i] < duals[leaving]/slopes[leaving]) {
				leaving = i
			}
		}
		if leaving < 0 {
			break
		}
		pivot := edges[leaving]
		for k := range pivot {
			pivot[k] /= slopes[leaving]
		}
		duals[leaving] /= slopes[leaving]
		addScaled(x, pivot, c.floor-dot(c.weights, x))
		for i, edge := range edges {
			if i != leaving {
				addScaled(edge, pivot, -slopes[i])
				duals[i] = max(0, duals[i]-slopes[i]*duals[leaving])
			}
		}
	}
	return x
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

func addScaled(to, from []float64, scale float64) {
	for i := range to {
		to[i] += scale * from[i]
	}
}
