package adapters

// OneCore reports whether the demand is for one core and nothing else.
func (d *Demand) OneCore() bool {
	return d.mayShare() && max(d.Cores, d.CoresPerNode) <= 1 && d.Memory+d.MemoryPerNode == 0 && len(d.Resources) == 0
}

// AloneInEnvelope reports whether no other task of an envelope is ever given a part of the demand's nodes.
func (d *Demand) AloneInEnvelope() bool { return !d.mayShare() || len(d.Resources) > 0 }
