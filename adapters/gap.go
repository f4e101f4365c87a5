package adapters

// Widened returns the claim with some seconds more at each end.
func (c Claim) Widened(seconds int64) Claim {
	c.Start, c.End = c.Start-seconds, c.End+seconds
	return c
}

// spaced is the view of a site that keeps a gap between one booking and the next.
type spaced struct {
	View
	gap int64
}

func withGap(v View, gap int64) View {
	if gap == 0 {
		return v
	}
	return spaced{v, gap}
}

func (s spaced) Occupy(c Claim)  { s.View.Occupy(c.Widened(s.gap)) }
func (s spaced) Release(c Claim) { s.View.Release(c.Widened(s.gap)) }
func (s spaced) Fork() View      { return spaced{s.View.Fork(), s.gap} }
