package fitness

import "parley.example/parley/agreement"

// Standard names the service and the class of area that all others are measured
// against. One run of that service is one unit of work.
const Standard = "standard"

// Run is one measured request.
type Run struct {
	Service string  `json:"service"`
	Class   string  `json:"class"`
	Seconds float64 `json:"seconds"`
}

type mean struct{ value, count float64 }

// Estimator learns speeds and fitness from the mean times of runs. Its zero
// value is ready, and an answer is zero or absent until the runs for it are in.
type Estimator struct {
	seconds map[string]map[string]mean // by service and class
}

// Observe adds a run.
func (e *Estimator) Observe(run Run) error {
	if !positive(run.Seconds) {
		return agreement.Invalid.Fault("the run of %.80q on %.80q must take a positive time", run.Service, run.Class)
	}
	if e.seconds == nil {
		e.seconds = map[string]map[string]mean{}
	}
	if e.seconds[run.Service] == nil {
		e.seconds[run.Service] = map[string]mean{}
	}
	m := e.seconds[run.Service][run.Class]
	e.seconds[run.Service][run.Class] = mean{m.value + (run.Seconds-m.value)/(m.count+1), m.count + 1}
	return nil
}

// Speed needs runs of the standard service on the class.
func (e *Estimator) Speed(class string) float64 { return ratio(1, e.seconds[Standard][class].value) }

// Work returns the standard units of work in one request to a service. It needs runs of that
// service and of the standard service, both on the standard class.
func (e *Estimator) Work(service string) float64 { return e.consumed(service, Standard) }

func (e *Estimator) consumed(service, class string) float64 {
	return e.seconds[service][class].value * e.Speed(class)
}

// Fitness returns, for each class, the service's work divided by the work that it consumes on
// that class.
func (e *Estimator) Fitness(service string) map[string]float64 {
	fitness := map[string]float64{}
	for class := range e.seconds[service] {
		if f := ratio(e.Work(service), e.consumed(service, class)); f > 0 {
			fitness[class] = f
		}
	}
	return fitness
}
