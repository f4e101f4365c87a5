package experiments

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"parley.example/parley/conformance/plot"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/fitness"
)

const (
	populations = 10 // each figure is their mean
	usualR      = 2
)

// figures are the measures of a market, with rates in percent.
type figures struct {
	dealing, fitness, fitRate, premium, interests, use, vacancy float64
	shares, profits, sold                                       [len(areas)]float64
	dealingByBudget                                             [len(budgets)]float64
}

// study is the Fitness paper's experiments. It stops at its first error.
type study struct {
	Report
	seed     uint64
	services [][]auction.Order
	err      error
}

// Fitness reruns tables 2 to 4 and figures 5 to 11.
func Fitness(seed uint64) (*Report, error) {
	s := &study{seed: seed}
	for i := range uint64(populations) {
		s.services = append(s.services, population(rand.New(rand.NewPCG(seed, i))))
	}
	s.strategies()
	s.blindness()
	s.highOpenings()
	s.growOneArea()
	s.growAllAreas()
	return &s.Report, s.err
}

func (s *study) measure(weighting fitness.Weighting, blind bool, r float64, threads supply) (f figures) {
	mechanism, err := fitness.New(fitness.Config{Slots: 1, Blind: blind, Seed: s.seed, Strategy: fitness.Strategy{Weighting: weighting}})
	for _, bids := range s.services {
		s.err = cmp.Or(s.err, err)
		if s.err != nil {
			break
		}
		var result *fitness.Result
		result, s.err = mechanism.Run(append(threads.asks(r), bids...))
		if s.err == nil {
			f.add(result, bids)
		}
	}
	return f
}

func (f *figures) add(result *fitness.Result, bids []auction.Order) {
	const weight, percent = 1.0 / populations, 100.0 / populations
	m := result.Measures
	f.dealing += percent * m.DealingRate
	f.fitness += weight * m.AverageFitness
	f.fitRate += percent * m.FitRate
	f.premium += percent * m.PremiumRate
	f.interests += weight * float64(m.Interests) / cents
	f.use += weight * m.ResourceUse
	f.vacancy += percent * m.Vacancy
	for _, area := range m.Areas {
		i := slices.Index(areaNames(), area.Ask)
		f.shares[i] += percent * area.Share
		f.profits[i] += weight * float64(area.Interests) / cents
		f.sold[i] += weight * float64(area.Threads)
	}
	var dealt, all [len(budgets)]float64
	payments := result.Payments()
	for _, bid := range bids {
		level := slices.Index(budgets[:], *bid.Price)
		all[level]++
		if payments[bid.Trader] != 0 {
			dealt[level]++
		}
	}
	for level := range all {
		f.dealingByBudget[level] += percent * dealt[level] / all[level]
	}
}

func areaNames() (names []string) {
	for _, area := range areas {
		names = append(names, area.name)
	}
	return names
}

func near(a, b float64) bool { return math.Abs(a-b) < 0.005 }

func (s *study) strategies() {
	columns := []string{"r", "dealing %", "fitness", "fit rate %", "premium %", "interests"}
	dynamic := &Table{Title: "Table 2: dynamic strategies", Columns: columns}
	static := &Table{Title: "Table 3: static strategies", Columns: columns}
	for tenths := 12.0; tenths <= 30; tenths += 2 {
		for weighting, t := range map[fitness.Weighting]*Table{fitness.Dynamic: dynamic, fitness.Static: static} {
			f := s.measure(weighting, false, tenths/10, usualSupply())
			t.add(tenths/10, f.dealing, f.fitness, f.fitRate, f.premium, f.interests)
		}
	}
	s.Tables = append(s.Tables, *dynamic, *static)
	lowest := slices.Min(dynamic.column("dealing %"))
	s.find("Table 2: dynamic strategies deal 100% at every r", near(lowest, 100), "at least %s", lowest)
	s.trend("Table 2: the fit rate is steady in r (99.13)", steady, dynamic.column("fit rate %"))
	s.trend("Table 2: the premium rises with r (179.77 to 207.94)", rises, dynamic.column("premium %"))
	s.trend("Table 2: interests rise with r (15356 to 20346)", rises, dynamic.column("interests"))
	s.trend("Table 3: static dealing falls with r (100 to 86.67)", falls, static.column("dealing %"))
	s.trend("Table 3: the premium rises with r (181.03 to 225.24)", rises, static.column("premium %"))
	s.trend("Table 3: interests rise with r (14807 to 22763)", rises, static.column("interests"))
	s.compare("From dynamic to static, fitness is steady (2.914)", steady, mean(dynamic.column("fitness")), mean(static.column("fitness")))
	s.compare("From dynamic to static, the premium rises", rises, mean(dynamic.column("premium %")), mean(static.column("premium %")))
	s.compare("From dynamic to static, interests rise", rises, mean(dynamic.column("interests")), mean(static.column("interests")))
}

func (s *study) blindness() {
	t := Table{Title: "Table 4: without fitness (0) and with it (1)", Columns: []string{"fitness", "dealing %", "resource use", "vacancy %", "premium %"}}
	for i, blind := range []bool{true, false} {
		f := s.measure(fitness.Dynamic, blind, usualR, usualSupply())
		t.add(float64(i), f.dealing, f.use, f.vacancy, f.premium)
	}
	s.Tables = append(s.Tables, t)
	s.trend("Table 4: fitness raises dealing (91.67 to 100)", rises, t.column("dealing %"))
	s.trend("Table 4: fitness raises resource use (1.01 to 1.17)", rises, t.column("resource use"))
	s.trend("Table 4: fitness lowers vacancy (3.19 to 3.00)", falls, t.column("vacancy %"))
	s.trend("Table 4: fitness raises the premium (162.13 to 196.33)", rises, t.column("premium %"))
}

func (s *study) highOpenings() {
	t := &Table{Title: "Figures 5 and 6: high opening asks", Columns: []string{"r", "dynamic dealing %", "static dealing %", "dynamic interests", "static interests"}}
	for _, r := range []float64{1.5, 2, 3, 5, 8, 12, 20, 30, 50, 80, 120, 200} {
		dynamic := s.measure(fitness.Dynamic, false, r, usualSupply())
		static := s.measure(fitness.Static, false, r, usualSupply())
		t.add(r, dynamic.dealing, static.dealing, dynamic.interests, static.interests)
	}
	s.Tables = append(s.Tables, *t)
	s.chart("figure-5", t, plot.Axis{Log: true}, plot.Axis{Label: "services that deal, %"}, "dynamic dealing %", "static dealing %")
	s.chart("figure-6", t, plot.Axis{Log: true}, plot.Axis{Label: "total interests"}, "dynamic interests", "static interests")
	for _, name := range []string{"dynamic", "static"} {
		interests := t.column(name + " interests")
		s.trend("Figure 5: "+name+" dealing falls as r nears 200", falls, t.column(name+" dealing %"))
		s.compare("Figure 6: "+name+" interests fall from a peak", falls, slices.Max(interests), last(interests))
	}
	s.compare("Figure 5: at r = 200, from static to dynamic, dealing rises", rises, last(t.column("static dealing %")), last(t.column("dynamic dealing %")))
	s.compare("Figure 6: at r = 200, from static to dynamic, interests rise", rises, last(t.column("static interests")), last(t.column("dynamic interests")))
}

func (s *study) growOneArea() {
	const plateau = 8 // the row of 2,700 threads
	sizes := []int64{0, 50, 100, 200, 400, 700, 1000, 2000, 2700, 4000, 7000, 10000}
	for grown, figure := range []string{"7", "8"} {
		name := areas[grown].name
		columns := append([]string{"threads of " + name}, areaNames()...)
		shares := &Table{Title: "Figure " + figure + ": market shares, %", Columns: columns}
		profits := &Table{Title: "Figure 9: interests", Columns: columns}
		for _, size := range sizes {
			threads := usualSupply()
			threads[grown] = size
			f := s.measure(fitness.Dynamic, false, usualR, threads)
			shares.add(append([]float64{float64(size)}, f.shares[:]...)...)
			profits.add(append([]float64{float64(size)}, f.profits[:]...)...)
		}
		s.Tables = append(s.Tables, *shares)
		s.chart("figure-"+figure, shares, plot.Axis{}, plot.Axis{Label: "market share, %"}, columns[1:]...)
		own := shares.column(name)
		s.find("Figure "+figure+": the share of "+name+" grows with its threads, then stops", rises(own[1], own[plateau]) && steady(own[plateau], last(own)),
			"%s at 50, %s at 2700, %s at 10000", own[1], own[plateau], last(own))
		if grown == 0 {
			s.Tables = append(s.Tables, *profits)
			s.chart("figure-9", profits, plot.Axis{}, plot.Axis{Label: "interests"}, columns[1:]...)
			s.trend("Figure 9: the interests of A1 grow up to 2700 threads", rises, profits.column(name)[1:plateau+1])
			s.trend("Figure 9: past 2700 they fall", falls, profits.column(name)[plateau:])
		}
	}
}

func (s *study) growAllAreas() {
	const scarce = 3 // the row of 20%
	dealing := &Table{Title: "Figure 10: services that deal, %", Columns: []string{"supply %", "budget 30", "budget 50", "budget 80"}}
	sold := &Table{Title: "Figure 11: threads sold, %", Columns: append([]string{"supply %"}, areaNames()...)}
	for percent := int64(5); percent <= 100; percent += 5 {
		threads := usualSupply()
		for i := range threads {
			threads[i] = threads[i] * percent / 100
		}
		f := s.measure(fitness.Dynamic, false, usualR, threads)
		for i := range threads {
			f.sold[i] *= 100 / float64(threads[i])
		}
		dealing.add(append([]float64{float64(percent)}, f.dealingByBudget[:]...)...)
		sold.add(append([]float64{float64(percent)}, f.sold[:]...)...)
	}
	s.Tables = append(s.Tables, *dealing, *sold)
	s.chart("figure-10", dealing, plot.Axis{}, plot.Axis{Label: "services that deal, %"}, dealing.Columns[1:]...)
	s.chart("figure-11", sold, plot.Axis{}, plot.Axis{Label: "threads sold, %"}, sold.Columns[1:]...)
	for _, level := range dealing.Columns[1:] {
		s.trend("Figure 10: dealing rises with supply for "+level, rises, dealing.column(level))
	}
	row := dealing.Rows[scarce]
	s.find("Figure 10: in scarcity, higher budgets deal more", rises(row[1], row[2]) && rises(row[2], row[3]), "%s, %s and %s at 20% supply", row[1:]...)
	least := slices.Min(sold.Rows[scarce][1:])
	s.find("Figure 11: in scarcity, every area sells nearly all (90%)", least >= 90, "at least %s at 20% supply", least)
	for i, name := range areaNames() {
		if values := sold.column(name); i < 2 {
			s.compare("Figure 11: cheap "+name+" keeps selling as supply grows", steady, slices.Max(values), last(values))
		} else {
			s.compare("Figure 11: dear "+name+" sells less of its threads as supply grows", falls, slices.Max(values), last(values))
		}
	}
}
