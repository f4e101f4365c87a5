package auction

// Goods is what one traded unit holds: one processor is a single good, eight
// are an aggregate, and processors with storage are a composite.
type Goods struct {
	CPU     Resource `json:"cpu,omitzero"`
	Storage Resource `json:"storage,omitzero"`
}

// Resource is an amount of compute or storage. Qualities are classes, of which
// a higher one can stand in for a lower.
type Resource struct {
	Units   int64 `json:"units"`
	Quality int64 `json:"quality,omitzero"`
}

// OneCPU is what a market of one kind of goods trades, unless it says otherwise.
var OneCPU = Goods{CPU: Resource{Units: 1}}

// Covers reports whether g has at least the units and quality of want.
func (g Goods) Covers(want Goods) bool {
	return g.CPU.covers(want.CPU) && g.Storage.covers(want.Storage)
}

func (r Resource) covers(want Resource) bool {
	return want.Units == 0 || r.Units >= want.Units && r.Quality >= want.Quality
}

func (g Goods) sound() bool {
	return min(g.CPU.Units, g.CPU.Quality, g.Storage.Units, g.Storage.Quality) >= 0 &&
		max(g.CPU.Units, g.Storage.Units) > 0 && max(g.CPU.Units, g.Storage.Units) <= MaxUnits
}
