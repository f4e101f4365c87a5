package importer

// Parameter describes one of the Options. It is a query parameter of each route that
// takes an offer and, with - for _, a flag of the command line.
type Parameter struct {
	Name    string
	Kind    Kind
	Meaning string
	// Values has all that it may be, if they are few.
	Values []string
	// Repeats is set if it may be given several times.
	Repeats bool
}

// Kind is the word that stands for a Parameter's value in help. Those that are not named here are plain text.
type Kind string

// The kinds that have a syntax of their own.
const (
	Switch Kind = "bool"
	Number Kind = "N"
	Length Kind = "LENGTH"
	Time   Kind = "TIME"
)

// Parameters are those that ParseOptions reads.
var Parameters = []Parameter{
	{Name: "nodes", Kind: Number, Meaning: "whole nodes for each task"},
	{Name: "cores", Kind: Number, Meaning: "cores for each task"},
	{Name: "gpus", Kind: "[TYPE:]N", Meaning: "GPUs for each task, such as 2 or a100:2"},
	{Name: "memory", Kind: "SIZE", Meaning: "memory for each task, such as 8GiB"},
	{Name: "for", Kind: Length, Meaning: "how long each task is, such as 90m or 2d"},
	{Name: "site", Kind: "NAME", Meaning: "use only this site", Repeats: true},
	{Name: "not_before", Kind: Time, Meaning: "the earliest start"},
	{Name: "by", Kind: Time, Meaning: "the deadline"},
	{Name: "default_runtime", Kind: Length, Meaning: "the runtime of tasks that the file gives none"},
	{Name: "effort", Kind: "LEVEL", Meaning: "how hard to search for a plan", Values: []string{"fast", "default", "best"}},
	{Name: "leases", Kind: "WHICH", Meaning: "book only within your leases, or in none of them", Values: []string{"only", "none"}},
	{Name: "name", Kind: "TEXT", Meaning: "the agreement's name"},
	{Name: "template", Kind: "ID", Meaning: "the template to use, such as monitored"},
	{Name: "expires", Kind: Time, Meaning: "when the agreement expires, or never"},
	{Name: "budget", Kind: "AMOUNT", Meaning: "the most that it may cost; allows leasing from markets"},
	{Name: "flexible", Kind: Switch, Meaning: "let tasks be moved earlier, or to another site"},
	{Name: "block", Kind: Switch, Meaning: "book one block, sized so that an engine can run this graph in it"},
	{Name: "execute", Kind: Switch, Meaning: "run an imported file's commands, instead of only reserving"},
	{Name: "retries", Kind: Number, Meaning: "how often a program that fails is run again"},
	{Name: "overrun", Kind: Length, Meaning: "how much longer than its time a program may run, if there is room"},
	{Name: "release_idle", Kind: Length, Meaning: "give a reservation up once nothing has run in it for this long"},

	{Name: "every", Kind: "PERIOD", Meaning: "repeat it as a series", Values: []string{"day", "weekday", "week"}},
	{Name: "at", Kind: "HH:MM", Meaning: "for a series: the local time at which each date starts"},
	{Name: "zone", Kind: "ZONE", Meaning: "for a series: the time zone, such as America/New_York; the command line takes yours"},
	{Name: "count", Kind: Number, Meaning: "for a series: how many dates; the default is until the deadline, or for ever"},
	{Name: "within", Kind: Length, Meaning: "for a series: each date's deadline, from its start"},
	{Name: "ahead", Kind: Number, Meaning: "for a series with no end: how many dates stay booked; the default is 7"},
	{Name: "skip", Kind: Switch, Meaning: "for a series: leave out the dates that do not fit"},

	{Name: "range", Kind: "SWEEP", Meaning: "run it as a bag, once for each number of NAME=FROM..TO[:STEP]", Repeats: true},
	{Name: "aim", Kind: "AIM", Meaning: "for a bag: what to plan for", Values: []string{"earliest", "cheapest", "most"}},
	{Name: "heuristic", Kind: "NAME", Meaning: "for a bag: how to map tasks to cores", Values: []string{"best", "min-min", "earliest-available"}},
	{Name: "compare", Kind: Switch, Meaning: "for a bag: run each task on two nodes, and compare what they print"},
	{Name: "best_effort", Kind: Switch, Meaning: "for a bag: reserve nothing, and run in what standbys lend"},
}
