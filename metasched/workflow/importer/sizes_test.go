package importer_test

import (
	"strings"
	"testing"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/metasched/workflow/importer"
)

func expectSizes(t *testing.T, options importer.Options, cases map[string]string) {
	t.Helper()
	for document, want := range cases {
		if got := sizes(document, options); !strings.Contains(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", document, got, want)
		}
	}
}

func TestDAGManSizesComeFromSubmitDescriptions(t *testing.T) {
	expectSizes(t, beside(map[string]string{
		"a.sub":      "Request_CPUs = $(n:2)\nrequest_memory = 16GB\nRequestGpus = 1\nrequest_disk = 1GB\nqueue 2",
		"d/a.sub":    "include : common\nqueue n, m from rows",
		"d/common":   "request_cpus = $(n)\nrequest_memory = $(m) * RequestCpus",
		"d/rows":     "2, 100\n\n3 200\n",
		"inner.dag":  "JOB x none\nJOB y none\nPARENT x CHILD y",
		"shared.dag": "JOB x none\nCATEGORY x +disk",
		"loop.dag":   "SPLICE s loop.dag",
		"limits":     "DAGMAN_MAX_JOBS_SUBMITTED = 1",
	}), map[string]string{
		"JOB a a.sub":                         "a.0: 1n 2c/n 2c 16384M 1gpus 60s; a.1: 1n 2c/n 2c 16384M 1gpus 60s; settings that were not used: request_disk",
		"VARS ALL_NODES n=\"8\"\nJOB a a.sub": "a.0: 1n 8c/n 8c",
		"JOB a a.sub DIR d":                   "a.0: 1n 2c/n 2c 200M 60s; a.1: 1n 3c/n 3c 600M 60s",
		"JOB a none":                          "files that were not read, so that one job of one core was assumed: none",
		"JOB a {\nrequest_cpus=2\n}\nVARS a APPEND request_cpus=\"3\"":                                    "3c/n",
		"JOB a {\nrequest_memory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage * 2, 2048)\n}":       "a: 1c 2048M",
		"JOB a {\nrequest_memory = max({1024, MemoryUsage})\n}":                                           "a: 1c 1024M",
		"JOB a {\n+First = 3 * 100\nrequest_memory = max({1, MY.First})\n}":                               "a: 1c 300M",
		"JOB a {\nrequest_cpus = TARGET.Cpus\n}":                                                          "were left out: request_cpus = TARGET.Cpus",
		"JOB a {\nif defined big\nrequest_cpus=9\nelse\nrequest_cpus=2\nendif\n}":                         "2c/n",
		"JOB a {\nrequest_cpus=$(Item)\nqueue in (\n2\n3\n)\n}":                                           "a.0: 1n 2c/n 2c 60s; a.1: 1n 3c/n",
		"JOB a {\nuniverse=parallel\nmachine_count=4\nrequest_cpus=2\nallowed_execute_duration=90\n}":     "a: 4n 2c/n 8c 90s",
		"JOB a {\nrequest_cpus = 5/2\nrequest_memory = 1001/2.0*2\n}":                                     "a: 1n 2c/n 2c 1001M",
		"JOB a {\nx = 2.5*3\nrequest_memory = $INT(x)GB\n}":                                               "a: 1c 7168M",
		"JOB a {\nuniverse = vm\nvm_memory = 512\nvm_vcpus = 2\n}":                                        "a: 1n 2c/n 2c 512M",
		"JOB a {\nmachine_count = 4\n}":                                                                   "not used: machine_count",
		"JOB a {\nqueue 60000\n}":                                                                         "50000",
		"JOB a {\nx=$(y)$(y)$(y)\ny=$(x)$(x)$(x)\nrequest_cpus=$(x)\n}":                                   "come to more than",
		"SUBMIT-DESCRIPTION big {\nrequest_cpus=16\n}\nJOB a big\nJOB b {\nqueue 2\n}\nPARENT a CHILD b":  "a: 1n 16c/n 16c 60s; b.0: 1c 60s <a; b.1: 1c 60s <a",
		"JOB a none\nSPLICE s inner.dag\nSUBDAG EXTERNAL t inner.dag\nPARENT a CHILD s\nPARENT s CHILD t": "s+x: 1c 60s <a; s+y: 1c 60s <s+x; t+x: 1c 60s <s+y; t+y",
		"INCLUDE inner.dag\nFINAL z none":                                                                 "z: 1c 60s <~x <~y",
		"SPLICE s loop.dag":                                                                               "is part of itself",
		"JOB a none\nJOB b none\nJOB c none\nPARENT b CHILD a\nCATEGORY ALL_NODES one\nMAXJOBS one 1":     "a: 1c 60s <b <~c; b: 1c 60s; c: 1c 60s <~b",
		"SPLICE s shared.dag\nSPLICE t shared.dag\nMAXJOBS +disk 1":                                       "t+x: 1c 60s <~s+x",
		"CONFIG limits\nJOB a none\nJOB b none":                                                           "b: 1c 60s <~a",
	})
}

func TestPegasusSizesFollowItsPrecedence(t *testing.T) {
	job := func(name, profiles string) string {
		return "pegasus: '5.0'\njobs: [{id: a, name: " + name + ", profiles: {" + profiles + "}}]"
	}
	expectSizes(t, beside(map[string]string{
		"pegasus.properties":  "pegasus.memory = 1\npegasus.runtime = 5",
		"transformations.yml": "transformations: [{name: t, profiles: {pegasus: {cores: 8, memory: 6 GB}}, sites: [{name: c, pfn: /t}]}]",
		"sites.yml":           "sites: [{name: local, profiles: {pegasus: {gpus: 9}}}, {name: c, profiles: {pegasus: {runtime: 70}}}]",
	}), map[string]string{
		job("t", "pegasus: {cores: 2, runtime: 60}"):                 "a: 1n 8c/n 8c 6144M 70s",
		job("t", "condor: {request_cpus: 3, request_gpus: 2}"):       "a: 1n 3c/n 3c 6144M 2gpus",
		job("u", "pegasus: {nodes: 4, ppn: 16, gpus: 4}"):            "a: 4n 16c/n 64c 1M 4gpus",
		job("u", "pegasus: {cores: 40, ppn: 16}"):                    "a: 3n 16c/n 40c",
		job("u", "globus: {jobtype: mpi, count: 4, maxmemory: 100}"): "a: 4c 400M",
		job("u", "condor: {request_memory: 2 * First, +First: 50}"):  "a: 1c 100M",
		job("u", "pegasus: {diskspace: 5}, env: {cores: 9}"):         "unless they ask for more: u; profiles that were not used: pegasus.diskspace",
	})
	expectSizes(t, beside(map[string]string{
		"pegasus.properties": "pegasus.catalog.site.sites.c.profiles.pegasus.memory = 100\npegasus.glite.arguments = --gres=gpu:1",
		"sites.yml":          "sites: [{name: c, grids: [{scheduler: slurm}], profiles: {pegasus: {memory: 5}}}]",
	}), map[string]string{
		job("t", "pegasus: {nodes: 3}"): "a: 3n 1c/n 300M",
		job("t", ""):                    "not used: pegasus.glite.arguments",
	})
	expectSizes(t, beside(map[string]string{
		"transformations.yml": "transformations: [{name: t, sites: [{name: local}, {name: a, profiles: {pegasus: {cores: 8}}}, {name: b}]}]",
	}), map[string]string{
		job("t", ""): "a: 1n 8c/n 8c 60s; sites whose profiles were not used, since jobs could go to any of them: b",
	})
	expectSizes(t, beside(map[string]string{
		"tc.txt": "# a\ntr n::t:1 {\n profile pegasus \"cores\" \"4\"\n site c {\n pfn \"/t\"\n profile condor \"request_memory\" \"2 GB\"\n }\n}",
	}), map[string]string{
		`<adag><job id="a" namespace="n" name="t" version="1"><profile namespace="pegasus" key="gpus">1</profile></job></adag>`: "a: 1n 4c/n 4c 2048M 1gpus",
	})
}

const pipeline = `{"nodes": [{"id": 0, "value": {"rule": "all"}}, {"id": 1, "value": {"rule": "align"}}, {"id": 2, "value": {"rule": "align"}}],
	"edges": [{"u": 1, "v": 0}, {"u": 2, "v": 0}]}`

func besideASnakefile() importer.Options {
	return beside(map[string]string{
		"workflow/Snakefile": "include: 'a.smk'\nrule all:\n    input: 'x'\n",
		"workflow/a.smk":     "rule align:\n    threads: 4 # many\n    resources:\n        runtime=3,\n        mem_mb=8000, disk_mb=f(1)\n    shell: 'true'\n",
	})
}

func TestSnakemakeSizesAreThoseThatSlurmWouldBeAskedFor(t *testing.T) {
	const rule = "rule align:\n  threads: 2\n  resources: "
	for _, c := range []struct{ snakefile, profile, want string }{
		{rule + "mem='8GB'", "", "2c 8000M"},
		{rule + "mem=500", "", "2c 500M"},
		{rule + "mem_mib=1000, runtime=2*60", "", "2c 1048M 7200s"},
		{rule + "tasks=8, nodes=2, mem_mb=100", "", "2n 8c/n 16c 200M"},
		{rule + "mem_mb_per_cpu=100, gres='gpu:3'", "", "2c 200M 3gpus"},
		{rule + "**sizes('align')", "", "align.**sizes"},
		{rule + "disk_mb=f(1, gpu=4, x=1)", "", "2c 60s"},
		{"rule base:\n  threads: 3\n  resources: mem_mb=7\nuse rule base as align with:\n  threads: 5", "", "5c 7M"},
		{rule + "gpu=1\n" + rule + "gpu=2", "", "align (all but the last"},
		{rule + "mem='1GB'", "default-resources: [mem_mb=5, runtime=9]", "2c 1000M 540s"},
		{rule + "mem='1GB'", "set-threads: {align: 6}\nset-resources: {align: {mem_mb: 30}}", "6c 30M"},
		{rule + "mem_mb=1", "set-resources: ['align:mem=2GB']", "2c 2000M"},
	} {
		options := beside(map[string]string{"Snakefile": c.snakefile, "profiles/default/config.yaml": c.profile})
		expectSizes(t, options, map[string]string{pipeline: c.want})
	}
}

func TestOtherFormatsOfToday(t *testing.T) {
	options := besideASnakefile()
	expectSizes(t, options, map[string]string{
		pipeline: "0: 1c 1s <1 <2; 1: 1n 4c/n 4c 8000M 180s; 2: 1n 4c/n 4c 8000M 180s; threads and resources that were left out",
		string(testenv.Read(t, testenv.Shared(t, "cases/files/wfformat-1.6/wfformat-1.6.json"))): "a: 1c 10s; b: 1c 20s <a",
		string(testenv.Read(t, testenv.Shared(t, "cases/files/jsdl-linux/job.jsdl"))):            "j: 1c 60s",
	})
	options.Runtimes = importer.Runtimes{}
	if err := options.Runtimes.Add("benchmarks/align/a.jsonl", []byte("{\"s\": 2.01}\n{\"s\": 1}\n")); err != nil {
		t.Fatal(err)
	}
	expectSizes(t, options, map[string]string{pipeline: "8000M 3s"})
}

func TestABlockIsSizedForItsGraph(t *testing.T) {
	options := besideASnakefile()
	options.Block = true
	expectSizes(t, options, map[string]string{
		pipeline: "block: 8c 4c/p 16000M 8000M/n 360s", // (210 + 31) * 1.25, in whole minutes
		"tasks: [{nodes: 2, seconds: 450, resources: {gpus: 1}}]": "block: 2n 1gpus whole 600s",
	})
	options.Cores = 4
	expectSizes(t, options, map[string]string{pipeline: "block: 4c 4c/p 8000M 8000M/n 600s"})
	options.Cores = 3
	expectSizes(t, options, map[string]string{pipeline: "its widest task needs 4"})
}

func TestRuntimesFromAnEarlierAgreement(t *testing.T) {
	ran := func(name, site string, seconds int, phase api.Phase) api.TaskStatus {
		return api.TaskStatus{Name: name + "@date", Service: name, Site: site, End: time.Time{}.Add(time.Duration(seconds) * time.Second), Phase: phase}
	}
	options := beside(nil)
	options.Runtimes = importer.Runtimes{}
	_, err := options.Runtimes.AddMeasured(api.Status{Tasks: []api.TaskStatus{
		ran("a", "fast", 100, api.Succeeded), ran("a", "fast", 40, api.Succeeded), ran("b", "", 2, api.Succeeded), ran("c", "", 1, api.Failed),
	}}, map[string]float64{"fast": 2})
	if err != nil {
		t.Fatal(err)
	}
	expectSizes(t, options, map[string]string{
		"tasks: [{name: a, seconds: 1h}, {name: b}, {name: c, runtime: 9}]": "a: 1c 250s; b: 1c 12s; c: 1c 9s",
		"tasks: [{name: z}]": "none of the runtimes",
	})
}
