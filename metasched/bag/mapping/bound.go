package mapping

import "math"

// bound knows ends that no plan of all tasks can keep. It weighs each machine's
// time by its pace, which is exact if machines differ only in that.
type bound struct {
	machines []Machine
	weights  []float64
	work     float64 // the least weighted time of all tasks
	alone    float64 // the latest of the ends that each task would have alone
}

func (p *Problem) bound() bound {
	b := bound{machines: p.Machines, weights: make([]float64, len(p.Machines)), alone: math.Inf(-1)}
	for m := range p.Machines {
		var tasks, total float64
		for task := range p.tasks() {
			if time := p.Time(task, m); !math.IsInf(time, 1) {
				tasks++
				total += time
			}
		}
		if total > 0 {
			b.weights[m] = tasks / total
		}
	}
	for task := range p.tasks() {
		work := math.Inf(1)
		end := math.Inf(1)
		for m, machine := range p.Machines {
			if time := p.Time(task, m); !math.IsInf(time, 1) && machine.From+time <= machine.To {
				work = min(work, b.weights[m]*time)
				end = min(end, machine.From+time)
			}
		}
		b.work += work
		b.alone = max(b.alone, end)
	}
	return b
}

func (b bound) excludes(end float64) bool {
	room := 0.0
	for m, machine := range b.machines {
		room += b.weights[m] * max(0, min(end, machine.To)-machine.From)
	}
	return end < b.alone || room < b.work
}
