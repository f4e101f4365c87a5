package market

import (
	"slices"
	"time"
)

// maxTicks bounds one answer.
const maxTicks = 500

// Tick is one clearing, or several in a row. Its supply and demand are those of the last.
type Tick struct {
	Time   time.Time `json:"time"`
	Supply float64   `json:"supply"`
	Demand float64   `json:"demand"`
	Volume float64   `json:"volume"`
	Price  Figure    `json:"price"`
}

// Ticks returns the clearings from one time up to another, merged so that they are few enough to draw.
func (x *Exchange) Ticks(name string, from, to int64) (ticks []Tick, err error) {
	var reports []clearingReport
	err = x.eachClearing(name, from, to, func(t *clearingReport) {
		reports = append(reports, clearingReport{Time: t.Time, Supply: t.Supply, Demand: t.Demand, Prices: t.Prices})
	})
	for run := range slices.Chunk(reports, len(reports)/maxTicks+1) {
		var prices sample
		for _, t := range run {
			prices.merge(t.Prices)
		}
		last := run[len(run)-1]
		ticks = append(ticks, Tick{instant(last.Time), last.Supply, last.Demand, prices.Weight, prices.figure()})
	}
	return ticks, err
}
