package team

import (
	"fmt"
	"testing"
	"time"

	"parley.example/parley/agreement/api"
)

func TestNightShiftsKeepLocalTimeAcrossAClockChange(t *testing.T) {
	from := time.Date(2031, 3, 29, 3, 0, 0, 0, time.UTC)
	m := api.Membership{Hours: "23:50-08:15", Zone: "Europe/Warsaw", Until: from.Add(45 * time.Hour)}
	shifts, err := Shifts(m, from.Unix(), from.Unix()+horizon)
	var spans []string
	for _, s := range shifts {
		spans = append(spans, time.Unix(s.Start, 0).UTC().Format("02T15:04-")+time.Unix(s.End, 0).UTC().Format("15:04"))
	}
	if got, want := fmt.Sprint(spans), "[29T03:00-07:15 29T22:50-06:15 30T21:50-00:00]"; got != want || err != nil {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	for _, hours := range []string{"9-17", "25:00-01:00", "08:00-08:00", "08:00-09:00pm"} {
		m.Hours = hours
		if _, err := Shifts(m, 0, 1); err == nil {
			t.Errorf("%s is taken", hours)
		}
	}
}

func ExampleWage() {
	rates := api.Rates{Base: api.Machine{CPUs: 1, GHz: 1.5, MemoryMB: 512, DiskGB: 10}, Processor: 100, Memory: 40, Disk: 10, Share: 0.9}
	machine := api.Machine{CPUs: 1, GHz: 3, MemoryMB: 256, DiskGB: 20}
	fmt.Println(Value(rates, machine), Wage(rates, machine))
	// Output: 2.40 2.16
}
