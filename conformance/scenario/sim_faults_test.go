package scenario

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"parley.example/parley/adapters"
)

// maxSkew bounds how far the service's clock is from the sites'.
const maxSkew = 90 * time.Second

var faults = []move{
	{"crash", 3, func(s *simulation) { s.strike("kill") }},
	{"full disk", 1, func(s *simulation) { s.strike("full") }},
	{"failed write that lands", 1, func(s *simulation) { s.strike("unsure") }},
	{"deposed writer", 3, func(s *simulation) {
		if s.shared && s.chance(50) {
			s.command("takeover")
		} else if s.shared {
			s.strike("depose")
		}
	}},
	{"clock step", 2, func(s *simulation) {
		s.command("clock %v", oneOf(s, -maxSkew, -3*time.Second, 0, 3*time.Second, maxSkew))
	}},
	{"slow site", 3, func(s *simulation) {
		s.failCall(oneOf(s, "survey", "reserve", "amend", "release"), oneOf(s, "slow", "slow", "hang"))
	}},
	{"lost reply of a site", 3, func(s *simulation) { s.failCall(oneOf(s, "reserve", "amend", "release"), "unheard") }},
	{"late call", 3, func(s *simulation) { s.failCall(oneOf(s, "reserve", "amend", "release"), "late") }},
	{"refusal by a site", 2, func(s *simulation) { s.failCall(oneOf(s, "reserve", "amend"), oneOf(s, "busy", "deny")) }},
	{"short grant", 1, func(s *simulation) { s.failCall("reserve", "short") }},
	{"cut link", 1, func(s *simulation) { s.command("at %s %s", oneOf(s, s.frail...), oneOf(s, "cut", "mend")) }},
	{"crash of a site", 1, func(s *simulation) { s.tamper(oneOf(s, s.frail...), "crash") }},
	{"deleted reservation", 1, func(s *simulation) {
		site := oneOf(s, s.frail...)
		if book := s.batch[site].Book(); len(book) > 0 {
			slices.SortFunc(book, func(a, b adapters.Reservation) int { return slices.Compare(order(a), order(b)) })
			s.tamper(site, "delete "+s.names.shorten(oneOf(s, book...).Name))
		}
	}},
	{"node down", 1, func(s *simulation) {
		s.command("at %s %s n%d", oneOf(s, s.frail...), oneOf(s, "down", "down", "up"), 1+s.IntN(3))
	}},
	{"failing executor", 1, func(s *simulation) {
		s.command("runs %s %s", oneOf(s, openSites...), oneOf(s, "lose", "refuse", "hang", "work"))
	}},
}

// maintenance has a site's admin take all of its nodes for a few minutes.
var maintenance = move{name: "maintenance", do: func(s *simulation) {
	s.tamper(oneOf(s, s.frail...), fmt.Sprintf("reserve %s %s n1 n2 n3 n4", s.in(100), s.in(300)))
}}

// midCall names the faults that wait for the service's next steps. Left to chance,
// they would seldom meet a request.
var midCall = []string{"crash", "failed write that lands", "deposed writer", "slow site", "lost reply of a site", "late call", "refusal by a site"}

func (s *simulation) inflict(fault move) {
	s.tally["fault: "+fault.name]++
	fault.do(s)
}

// order sorts a site's reservations by something other than their random keys.
func order(r adapters.Reservation) []string {
	return []string{time.Unix(r.Start, 0).String(), strings.Join(r.Hosts, ",")}
}

// strike has a mishap befall the service within its next few steps.
func (s *simulation) strike(mishap string) { s.command("fuse %d %s", 1+s.IntN(12), mishap) }

func (s *simulation) failCall(call, fault string) {
	site := oneOf(s, s.frail...)
	// An amendment that is overtaken on its way undoes the later one.
	s.tampered[site] = s.tampered[site] || call == "amend"
	s.command("at %s %s %s %s", site, oneOf(s, "fail", "fail-once"), call, fault)
}

func (s *simulation) tamper(site, action string) {
	s.tampered[site] = true
	s.command("at %s %s", site, action)
}

// revive does what a supervisor or a standby would for a service that has died
// or lost its store. The disk may still be full, and the start may be killed too.
func (s *simulation) revive() {
	if s.chance(80) {
		s.command("store sound")
	}
	s.tally["restart"]++
	if s.life != nil && s.life.deposed.Load() != nil {
		s.command("takeover")
	} else {
		s.command("boot %d", oneOf(s, 0, 0, 0, 1+s.IntN(16)))
	}
}
