package oar

import "testing"

func TestAReservationKeepsItsTimesThroughItsLaunch(t *testing.T) {
	const request = "oarsub --name parley-a --type container --reservation 1970-01-01 00:16:40 --resource {network_address in ('n4')}/network_address=1,walltime=1:0:0"
	const now, end = 1007, 4600
	for _, j := range []job{
		{State: "Waiting", Start: 1000, Walltime: 3600},
		{State: "Waiting", Start: 1000, Walltime: 3592},
		{State: "toLaunch", Start: 1008, Walltime: 3592},
		{State: "Running", Start: 1008, Walltime: 3592},
	} {
		j.Name, j.Request = "parley-a", request
		if got := j.span(now); got.Start > now || got.End != end {
			t.Errorf("%+v is listed for %+v", j, got)
		}
	}
}
