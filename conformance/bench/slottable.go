package bench

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"parley.example/parley/slottable"
)

// The workload on which Flux's planner was measured.
const (
	units   = 128
	longest = 43_200
)

// MaxSpans keeps the slot table's benchmarks within a gigabyte or so.
const MaxSpans = 10_000_000

// SlotTable is the cost of a slot table's operations. Times are means.
type SlotTable struct {
	Fit          float64 `json:"fit_us"`
	Add          float64 `json:"add_us"`
	Remove       float64 `json:"remove_us"`
	BytesPerSpan float64 `json:"bytes_per_span"`
	SumOfStarts  int64   `json:"sum_of_starts"`
}

type request struct{ units, length int64 }

func (s *splitMix) request() request { return request{s.upTo(units), s.upTo(longest)} }

type booking struct {
	slottable.Span
	units int64
}

// book is a table, and what has been reserved in it.
type book struct {
	*slottable.Table
	held []booking
}

func (b *book) fit(r request) int64 { return b.Earliest(0, r.length, slottable.Amounts{r.units}) }
func (b *book) remove(i int)        { b.Release(b.held[i].Span, slottable.Amounts{b.held[i].units}) }
func (b *book) add(i int) error     { return b.Reserve(b.held[i].Span, slottable.Amounts{b.held[i].units}) }

// fill places a request for each of held, at its earliest fit.
func fill(held []booking) *book {
	b := &book{slottable.New(units), held}
	random := splitMix(1)
	for i := range held {
		r := random.request()
		start := b.fit(r)
		held[i] = booking{slottable.Span{Start: start, End: start + r.length}, r.units}
		b.Occupy(held[i].Span, slottable.Amounts{r.units})
	}
	return b
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

const queries = 100_000

// MeasureSlotTable runs Flux's workload on a table of so many spans.
func MeasureSlotTable(spans int) (SlotTable, error) {
	held := make([]booking, spans)
	before := heapBytes()
	b := fill(held)
	result := SlotTable{BytesPerSpan: max(0, heapBytes()-before) / float64(spans)}
	for _, h := range held {
		result.SumOfStarts += h.Start
	}
	random := splitMix(2)
	result.Fit = each(queries, func() { b.fit(random.request()) })

	// Flux's run drew this many numbers before its rounds.
	random = splitMix(3)
	for range 2*10_000 + 3*100_000 {
		random.next()
	}
	const rounds = 200
	var adding, removing time.Duration
	var err error
	batch := min(100, spans)
	for range rounds {
		first := int(random.next() % uint64(spans))
		removing += timed(func() {
			for i := range batch {
				b.remove((first + i*spans/batch) % spans)
			}
		})
		adding += timed(func() {
			for i := range batch {
				err = errors.Join(err, b.add((first+i*spans/batch)%spans))
			}
		})
	}
	result.Add = micros(adding) / float64(rounds*batch)
	result.Remove = micros(removing) / float64(rounds*batch)
	return result, err
}

// Fits is the mean cost of finding the earliest fit in a harder case. It is compared with a
// scan of a flat array that holds the same reservations.
type Fits struct {
	Case  string  `json:"case"`
	Table float64 `json:"table_us"`
	Flat  float64 `json:"flat_us"`
}

// MeasureFits fills tables with so many spans, and times fits in them.
func MeasureFits(spans int) ([]Fits, error) {
	var all []Fits
	for _, c := range []struct {
		name              string
		resources, shapes int
	}{
		{"1 resource", 1, 0}, {"2 resources, 16 sizes", 2, 16}, {"4 resources, 16 sizes", 4, 16},
		{"2 resources, any size", 2, 0}, {"4 resources, any size", 4, 0},
	} {
		fits, err := measureFits(spans, c.resources, c.shapes)
		if err != nil {
			return nil, err
		}
		fits.Case = c.name
		all = append(all, fits)
	}
	churn, err := measureChurn(spans)
	return append(all, Fits{"1 resource, with a random remove and add", churn, all[0].Flat}), err
}

func measureChurn(spans int) (float64, error) {
	b := fill(make([]booking, spans))
	random := splitMix(4)
	var err error
	return each(queries/5, func() {
		i := int(random.next() % uint64(spans))
		b.remove(i)
		b.fit(random.request())
		err = errors.Join(err, b.add(i))
	}), err
}

// measureFits draws each request's amounts from a few shapes or, with none, afresh.
func measureFits(spans, resources, shapes int) (Fits, error) {
	table := slottable.New(slices.Repeat([]int64{units}, resources)...)
	random := splitMix(1)
	type query struct {
		need   slottable.Amounts
		length int64
	}
	draw := func() query {
		source := &random
		if shapes > 0 {
			source = new(splitMix(random.upTo(int64(shapes))))
		}
		need := make(slottable.Amounts, resources)
		for r := range need {
			need[r] = source.upTo(units)
		}
		return query{need, random.upTo(longest)}
	}
	for range spans {
		q := draw()
		start := table.Earliest(0, q.length, q.need)
		table.Occupy(slottable.Span{Start: start, End: start + q.length}, q.need)
	}
	asked := make([]query, min(max(1000, 20_000_000/spans), queries))
	for i := range asked {
		asked[i] = draw()
	}
	measure := func(earliest func(from, length int64, need slottable.Amounts) int64) (cost float64, sum int64) {
		return micros(timed(func() {
			for _, q := range asked {
				sum += earliest(0, q.length, q.need)
			}
		})) / float64(len(asked)), sum
	}
	array := flatten(table)
	runtime.GC()
	ours, got := measure(table.Earliest)
	theirs, want := measure(array.earliest)
	if got != want {
		return Fits{}, fmt.Errorf("the table's starts sum to %d, and the flat array's to %d", got, want)
	}
	return Fits{Table: ours, Flat: theirs}, nil
}

// flat is the simple array with which a table is compared. It has a row for each change: the
// time, and then the amounts that are free from that time on.
type flat []int64

func flatten(table *slottable.Table) flat {
	var rows flat
	for at := int64(0); at != slottable.Never; at = table.NextChange(at) {
		rows = append(append(rows, at), table.Free(slottable.Span{Start: at, End: at + 1})...)
	}
	return rows
}

func (f flat) earliest(start, length int64, need slottable.Amounts) int64 {
	width := 1 + len(need)
	for row := 0; row+width < len(f) && f[row]-start < length; row += width {
		for r, units := range need {
			if f[row+1+r] < units {
				start = max(start, f[row+width])
				break
			}
		}
	}
	return start
}
