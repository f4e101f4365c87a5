package bag

// fewestForPilots is the smallest bag whose tasks run in pilots. A smaller one gains little.
const fewestForPilots = 21

// allowPilots lets one pilot on each node serve all of a place's lanes there. Since that leaves
// no room for a job, it does so only if every task of the bag suits a pilot.
func (b *Bag) allowPilots(v *venue, lanes []*lane) {
	if !v.Pilots || b.BestEffort || b.size < fewestForPilots {
		return
	}
	for task := 0; task < b.size; task += b.size / len(b.rows) { // the tasks of one row have one estimate
		if !b.SuitsPilot(v.estimate(task)) {
			return
		}
	}
	onHost := map[string]int{}
	for _, l := range lanes {
		onHost[l.claim.Host()]++
	}
	for _, l := range lanes {
		if len(l.claim.Hosts) == 1 {
			l.pilotLanes = onHost[l.claim.Host()]
		}
	}
}
