package importer_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"parley.example/parley/internal/testenv"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/metasched/workflow/importer"
)

// outline imports a file, and returns each task's name, cores, seconds and parents, or the error.
func outline(file string, options importer.Options) string {
	offer, err := importer.Import([]byte(file), options)
	if err != nil {
		return err.Error()
	}
	w, err := workflow.Read(offer, workflow.Selection{})
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, t := range w.Tasks {
		words := []string{fmt.Sprintf("%s %dc %ds", t.Name, t.Demand.Cores, t.Length("", 1))}
		for _, e := range t.After {
			if !e.Anyway {
				words = append(words, w.Tasks[e.From].Name)
			}
		}
		all = append(all, strings.Join(words, " <"))
	}
	return strings.Join(all, "; ")
}

func TestWorkflowEnginesFormats(t *testing.T) {
	for file, want := range map[string]string{
		"\ufeff# a comment\r\njob a a.sub\r\nJOB b b.sub DIR NOOP\r\nJOB c x.sub NOOP\r\nParent a \\\r\n b Child c\r\nRETRY a 3": "a 1c 60s; b 1c 60s; c 1c 1s <a <b",
		"JOB a {\n request_cpus = 4\n JOB = x\n}\nSUBDAG EXTERNAL b in.dag\nJOB old x DONE\nPARENT old CHILD a\nFINAL z z.sub":   "a 4c 60s; b 1c 60s; z 1c 60s",
		"JOB a a.sub\nSPLICE s other.dag": "line 2: the file \"other.dag\" did not come with the request",
		"JOB a a.sub\nPARNET a CHILD a":   `line 2: DAGMan has no command "PARNET"`,
		"JOB a a.sub\nPARENT a CHILD b":   `there is no task "b"`,
		"JOB a {\nrequest_cpus = 2":       "lacks its closing }",
		`pegasus: "5.0"
profiles: {pegasus: {cores: 2}}
transformationCatalog: {transformations: [{name: t, profiles: {pegasus: {runtime: 30}}}]}
jobs:
  - {id: a, name: t, uses: [{lfn: f, type: output}]}
  - {id: b, name: t, profiles: {globus: {maxwalltime: 2}, condor: {request_cpus: 8}}, uses: [{lfn: f, type: input}]}`: "a 2c 30s; b 8c 120s <a",
		`{"pegasus": "5.0", "jobs": [{"id": "a", "name": "t"}]}`:                  "a 1c 60s",
		"pegasus: 5.0\njobs: [{id: a, profiles: {pegasus: {runtime: soon}}}]":     `job "a": runtime`,
		"pegasus: 5.0\njobs: {a: b}":                                              "not a valid Pegasus workflow",
		`{"nodes": [{"id": 0}, {"id": 1}], "links": [{"u": 1, "v": 0}]}`:          "0 1c 60s <1; 1 1c 60s",
		`{"nodes": [{"id": 0}], "links": [{"u": 0, "v": 0}], "directed": "true"}`: "itself",
	} {
		if got := outline(file, importer.Options{DefaultRuntime: 60e9}); !strings.Contains(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", file, got, want)
		}
	}
}

func TestPublishedPegasusAndDAGManFiles(t *testing.T) {
	for file, want := range map[string][2]int{
		"pegasus-yaml/diamond.yml": {4, 4}, "pegasus-yaml/etc-workflow.yml": {4, 4}, "pegasus-yaml/hierarchical.yml": {3, 2},
		"dagman/abcd.dag": {4, 5}, "dagman/montage.dag": {}, "dagman/hierarchical-workflow-0.dag": {},
	} {
		text := string(testenv.Read(t, testenv.Shared(t, "workloads/"+file)))
		if want == [2]int{} { // a planner wrote it, with one node or dependency on each line
			want = [2]int{strings.Count(text, "\nJOB "), strings.Count(text, "\nPARENT ")}
		}
		if got := outline(text, importer.Options{DefaultRuntime: 1e9}); [2]int{strings.Count(got, ";") + 1, strings.Count(got, "<")} != want {
			t.Errorf("%s: want %v tasks and dependencies; got %.300s", file, want, got)
		}
		if got := outline(text, importer.Options{}); !strings.Contains(got, "no runtime") {
			t.Errorf("%s was given runtimes: %.300s", file, got)
		}
	}
}

func TestRuntimesFromSideFiles(t *testing.T) {
	const dag, want = "JOB a align.sub\nJOB b align.sub\nJOB c sort.sub", "a 1c 90s; b 1c 90s; c 1c 30s"
	for table, want := range map[string]string{
		"align,90\nsort,30s": want,
		"\ufeffTask;Minutes\r\nalign;1,5\r\n;\r\nsort ; 0,5 \r\n": want,
		"align\t1m\nb\t0:02:00\nsort\t1":                          "a 1c 60s; b 1c 120s; c 1c 1s",
		"name\tstatus\trealtime\nMAIN:align (x)\tCOMPLETED\t1m 30s\nMAIN:align (y)\tCACHED\t80ms\nsort (1)\tFAILED\t2h\nsort (1)\tCOMPLETED\t30000": want,
		"Last run\rseconds,note,rule\r90,ok,align\r30,,sort": want,
		"align;3.600":       `row 1: "3.600" is not a length`,
		"align,90":          `task "c": the file gives it no runtime`,
		"other,90":          "none of the runtimes",
		"align;1,500":       `row 1: "1,500" is not a length`,
		"align,1,5":         `row 1: "1|5" is not a length`,
		"task,days\nsort,1": `row 1: "days" is not a length`,
		"align,-5":          "is not a length",
		"align 90":          "needs a name and a length",
	} {
		var got string
		runtimes := importer.Runtimes{}
		if err := runtimes.Add("times.csv", []byte(table)); err != nil {
			got = err.Error()
		} else {
			got = outline(dag, importer.Options{Runtimes: runtimes})
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", table, got, want)
		}
	}
}

func TestRealSnakemakeGraphAndBenchmarks(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir, "Snakefile", `
rule total:
    input: "1.part", "2.part"
    benchmark: "benchmarks/total.tsv"
    shell: "true"
rule part:
    output: "{n}.part"
    benchmark: "benchmarks/part/{n}.tsv"
    shell: "sleep $(({wildcards.n} * 2 - 2)); touch {output}"
`)
	snakemake := func(option string) string {
		cmd := exec.CommandContext(t.Context(), testenv.Program(t, "snakemake"), option)
		cmd.Dir = dir
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	graph, runtimes := snakemake("--d3dag"), importer.Runtimes{}
	snakemake("-c2")
	for _, path := range []string{"total.tsv", "part/1.tsv", "part/2.tsv"} {
		data, err := os.ReadFile(filepath.Join(dir, "benchmarks", path))
		if err != nil || runtimes.Add(path, data) != nil {
			t.Fatalf("%s cannot be read: %v\n%s", path, err, data)
		}
	}
	want := fmt.Sprintf("0 1c %ds <1 <2; 1 1c %ds; 2 1c %[2]ds", int(runtimes["/total.tsv"])+1, int(runtimes["/part/2.tsv"])+1)
	if got := outline(graph, importer.Options{Runtimes: runtimes}); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
