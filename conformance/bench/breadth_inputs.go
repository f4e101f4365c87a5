package bench

import (
	"fmt"
	"strings"
	"time"
)

// list joins as many items as the trial's size, with a separator.
func (t *trial) list(separator string, item func(i int) string) string {
	items := make([]string, t.n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, separator)
}

// graph writes a random tree of tasks. The first task is given, and each later one has an
// earlier task as its parent. The format takes the task's number, its parent's number, its
// seconds and its cores.
func (t *trial) graph(first, separator, format string) string {
	random := splitMix(5)
	return t.list(separator, func(i int) string {
		if i == 0 {
			return first
		}
		return fmt.Sprintf(format, i, random.upTo(int64(i))-1, 60+random.upTo(3000), random.upTo(8))
	})
}

// tomorrow returns a start that keeps a booking from beginning, and so from changing, while it
// is measured.
func tomorrow() string {
	return fmt.Sprintf(`"not_before": %q`, time.Now().UTC().Add(24*time.Hour).Format(time.RFC3339))
}

func (t *trial) workflow() string {
	return `{` + tomorrow() + `, "tasks": [` +
		t.graph(`{"name": "t0", "seconds": 60}`, ",", `{"name": "t%d", "after": ["t%d"], "runtime": %d, "cores": %d}`) + `]}`
}

// imported returns the same graph in each format, after its name.
func (t *trial) imported() [][2]string {
	return [][2]string{
		{"WfFormat", `{"name": "w", "schemaVersion": "1.4", "workflow": {"tasks": [` + t.graph(`{"name": "t0", "runtimeInSeconds": 60}`, ",",
			`{"name": "t%d", "parents": ["t%d"], "runtimeInSeconds": %d, "cores": %d, "files": [{"link": "output", "name": "f%[1]d", "sizeInBytes": 9000}, {"link": "input", "name": "f%[2]d", "sizeInBytes": 9000}]}`) + `]}}`},
		{"DAX", `<adag xmlns="http://pegasus.isi.edu/schema/DAX" version="2.1" name="w">` + t.graph(`<job id="t0" name="a" runtime="60"/>`, "\n",
			`<job id="t%[1]d" name="a%[4]d" runtime="%[3]d"><uses file="f%[1]d" link="output" size="9000"/><uses file="f%[2]d" link="input" size="9000"/></job><child ref="t%[1]d"><parent ref="t%[2]d"/></child>`) + `</adag>`},
		{"Pegasus YAML", "pegasus: '5.0'\nname: w\njobs:\n" + t.graph("- {type: job, id: t0, name: a, uses: [{lfn: f0, type: output}]}", "\n",
			"- {type: job, id: t%[1]d, name: a%[4]d, profiles: {pegasus: {runtime: %[3]d}}, uses: [{lfn: f%[1]d, type: output}, {lfn: f%[2]d, type: input}]}")},
		{"DAGMan", t.graph("JOB t0 a.sub", "\n", "JOB t%[1]d a%[4]d.sub\nPARENT t%[2]d CHILD t%[1]d")},
		{"Snakemake", `{"nodes": [` + t.graph(`{"id": 0, "value": {"rule": "a"}}`, ",", `{"id": %[1]d, "value": {"rule": "a%[4]d"}}`) +
			`], "links": [` + t.graph("", ",", `{"u": %[2]d, "v": %[1]d}`)[1:] + `]}`},
	}
}

// bag returns a bag whose tasks differ in length.
func (t *trial) bag() string {
	return `{` + tomorrow() + `, "bag": {"table": "name,runtime\n` + t.list(`\n`, func(i int) string { return fmt.Sprintf("run%d,%d", i, 30+t.random.upTo(600)) }) +
		`"}, "tasks": [{"command": ["./simulate", "{name}"]}]}`
}

// constraints are creation constraints that each task of a workflow must meet.
const constraints = `<wsag:CreationConstraints xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns:jsdl="http://schemas.ggf.org/jsdl/2005/11/jsdl">
<wsag:Item wsag:Name="small"><wsag:Location>//jsdl:TotalCPUCount/jsdl:Exact</wsag:Location>
<wsag:ItemConstraint><xs:maxInclusive value="64"/></wsag:ItemConstraint></wsag:Item>
<wsag:Item wsag:Name="named"><wsag:Location>//wsag:ServiceDescriptionTerm[.//jsdl:Resources]/@wsag:ServiceName</wsag:Location>
<wsag:ItemConstraint><xs:pattern value="t[0-9]+"/></wsag:ItemConstraint></wsag:Item></wsag:CreationConstraints>`
