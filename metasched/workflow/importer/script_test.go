package importer_test

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/metasched/workflow/importer"
)

// beside returns options for a document that has some files beside it.
func beside(files map[string]string) importer.Options {
	return importer.Options{DefaultRuntime: time.Minute, Local: &importer.Local{
		Path: "main", Folder: "/home/alice", Now: time.Date(2031, 3, 3, 12, 0, 0, 0, time.UTC),
		LookupEnv: func(name string) (string, bool) { return "set here", name == "HERE" },
		ReadFile: func(path string) ([]byte, error) {
			text, found := files[path]
			if !found {
				return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
			}
			return []byte(text), nil
		},
	}}
}

// readAgain imports a document, and reads the offer from its XML, as the service would.
func readAgain(document string, options importer.Options) (*workflow.Workflow, *agreement.Document, error) {
	offer, err := importer.Import([]byte(document), options)
	if err != nil {
		return nil, nil, err
	}
	return read(offer.XML(), "")
}

// sizes returns each task's demand, length and parents, and then the notes; or the error.
func sizes(document string, options importer.Options) string {
	w, offer, err := readAgain(document, options)
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, t := range w.Tasks {
		d := t.Demand
		words := []string{t.Name + ":"}
		add := func(n int64, unit string) {
			if n > 0 {
				words = append(words, fmt.Sprint(n, unit))
			}
		}
		add(d.Nodes, "n")
		add(d.CoresPerNode, "c/n")
		add(d.Cores, "c")
		add(d.CoresPerProcess, "c/p")
		add(d.Memory>>20, "M")
		add(d.MemoryPerNode>>20, "M/n")
		for _, r := range d.Resources {
			add(r.Amount, r.Name)
		}
		if d.Exclusive {
			words = append(words, "whole")
		}
		add(t.Length("", 1), "s")
		for _, e := range t.After {
			words = append(words, map[bool]string{false: "<", true: "<~"}[e.Anyway]+w.Tasks[e.From].Name)
		}
		all = append(all, strings.Join(words, " "))
	}
	return strings.Join(slices.Concat(all, offer.Context.Notes), "; ")
}

func TestDirectivesGiveTheSizeThatSbatchWould(t *testing.T) {
	for directives, want := range map[string]string{
		"#SBATCH -J a -n 1 -c 2 -t 1":                               "a: 1n 2c/n 2c 60s",
		"#SBATCH --nodes=2\n\n  # why\n#SBATCH --ntasks-per-node 2": "2n 2c/n 4c",
		"#SBATCH -N2 -n5 -c2":                                       "2n 6c/n 10c",
		"#SBATCH -N4 -n2":                                           "2n 1c/n 2c",
		"#SBATCH -n8 --tasks-per-node=4":                            "2n 4c/n 8c",
		"#SBATCH -n4 -c3":                                           "main: 12c 3c/p",
		"#SBATCH -N2 -n9 --ntasks-per-node=4":                       "do not make 9 ranks",
		"#SBATCH -N 2-4":                                            "2n 1c/n 2c 60s; main: of --nodes=2-4, the fewest",
		"#SBATCH -On8":                                              "main: 1c 60s",
		"#SBATCH --cpus-per-t=3 # not -c 4\n##SBATCH -c 5":          "3c/n 3c",
		"#SBATCH -c 3\n  #SBATCH -c 5":                              "3c 60s; main: #SBATCH lines that are indented",
		"#SBATCH -c 3\nmodule load x\n#SBATCH -c 5":                 "3c 60s; main: #SBATCH lines that come after the first command",
		"#SBATCH -t 90":                                             " 5400s",
		"#SBATCH -t 2:30":                                           " 180s",
		"#SBATCH -t 2:30:00":                                        " 9000s",
		"#SBATCH -t 1-2":                                            " 93600s",
		"#SBATCH -t 1-2:30":                                         " 95400s",
		"#SBATCH -t 1-0:0:1":                                        " 86460s",
		"#SBATCH -t 2h":                                             `line 2: #SBATCH --time: "2h" is not MINUTES`,
		"#SBATCH --mem 4G":                                          "1c 4096M/n",
		"#SBATCH -n4 --mem-per-cpu=500":                             "4c 2000M ",
		"#SBATCH --mem=0":                                           "whole",
		"#SBATCH --mem=1G --mem-per-cpu=1G":                         "only one of --mem",
		"#SBATCH -N2 --gres=gpu:a100:2":                             "2n 1c/n 2c 4gpus:a100",
		"#SBATCH --gres=gpu":                                        "1n 1c/n 1c 1gpus",
		"#SBATCH -n4 --gpus-per-task=1 --mem-per-gpu=1G":            "4c 4096M 4gpus",
		"#SBATCH -G2 --cpus-per-gpu=3":                              "1n 6c/n 6c 2gpus",
		"#SBATCH -G2 --ntasks-per-gpu=2":                            "4c 2gpus",
		"#SBATCH -J a --array=1-5:2%2":                              "a_1: 1c 60s; a_3: 1c 60s; a_5: 1c 60s <~a_1",
		"#SBATCH --array=0-99999":                                   "an array may have 50000 jobs",
		"#SBATCH -C skylake":                                        "line 2: #SBATCH --constraint: Parley cannot honour it",
		"#SBATCH -d afterok:1":                                      "--dependency: Parley cannot honour it: list the scripts",
		"#SBATCH --gres=scratch:100":                                `but not "scratch"`,
		"#SBATCH -n1\n#SBATCH hetjob":                               "line 3: Parley cannot honour hetjob",
		"#SBATCH --nodez=1":                                         "sbatch has no option --nodez",
		"#SBATCH --ntask=1":                                         "could be several options",
		"#SBATCH --time = 5":                                        `"5" is not an option`,
		"#SBATCH -J 'a":                                             "not closed",
		"#BSUB -n 4":                                                "would not honour this script's #BSUB lines",
		"#PBS -N a\n#PBS -l nodes=2:ppn=4,walltime=90,pmem=1gb":     "a: 2n 4c/n 8c 8192M 90s",
		"#PBS -l select=2:ncpus=8:mpiprocs=2:mem=4gb:ngpus=1 -l place=excl": "2n 8c/n 16c 4096M/n 2gpus whole",
		"#PBS -l ncpus=4 -l walltime=1:30:00":                               "1n 4c/n 4c 5400s",
		"#PBS -W depend=afterok:1":                                          "#PBS -W: Parley cannot honour it",
		"#PBS -l select=1:ncpus=1+2:ncpus=4":                                "select: Parley cannot honour it",
		"#SBATCH --ignore-pbs\n#PBS -l ncpus=4":                             "main: 1c 60s",
	} {
		if got := sizes("#!/bin/sh\n"+directives+"\ntrue\n", beside(nil)); !strings.Contains(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", directives, got, want)
		}
	}
}

func TestAScriptReachesItsSiteWhole(t *testing.T) {
	const text = "#!/bin/sh\n#SBATCH -J 'my job' -N2 --ntasks-per-node=2 -p fast -o out\\ %j --signal=B:10@20 --mail-type=FAIL\n" +
		"#SBATCH --export=HERE,A=b --begin=11:00 -D run --open-mode=append\necho '\x1b[1m' caf\xe9 ]]> {x}\n"
	w, offer, err := readAgain(strings.ReplaceAll(text, "\n", "\r\n"), beside(nil))
	if err != nil {
		t.Fatal(err)
	}
	task := w.Tasks[0]
	want := &agreement.Script{
		Text: []byte(text), Name: "my job", Folder: "/home/alice", WorkFolder: "run", Partition: "fast", RanksPerNode: 2, Append: true,
		Signal: &agreement.Signal{Name: "USR1", Seconds: 20, Shell: true}, Options: []string{"--mail-type=FAIL"},
	}
	if diff := cmp.Diff(want, task.Program.Script); diff != "" {
		t.Error(diff)
	}
	got := fmt.Sprint(task.Program.Output, task.Program.Environment, task.Demand.Partition, time.Unix(task.NotBefore, 0).UTC())
	if got != "out %j[{A b} {HERE set here}]fast2031-03-04 11:00:00 +0000 UTC" {
		t.Error(got)
	}
	if err := testenv.Validate(t, offer.XML()); err != nil {
		t.Error(err)
	}
}

func TestRequestsInYAMLWithScripts(t *testing.T) {
	options := beside(map[string]string{
		"model.sbatch": "#!/bin/sh\n#SBATCH -J model -N2 --ntasks-per-node=2 -t5 --mem=1G\n",
		"one.sbatch":   "#!/bin/sh\n#SBATCH -c2 -a1,2\n",
		"bad.sbatch":   "#!/bin/sh\n#SBATCH --hold\n",
	})
	for document, want := range map[string]string{
		"tasks: [{script: model.sbatch}]":                                                   "model: 2n 2c/n 4c 1024M/n 300s",
		"tasks: [{script: model.sbatch, name: m, nodes: 3, runtime: 1h, memory: 6GiB}]":     "m: 3n 2c/n 6c 6144M 3600s",
		"tasks: [{script: model.sbatch, cores: 3}]":                                         "model: 3c 1024M/n 300s",
		"tasks: [{script: one.sbatch, name: a, cores: 4}, {name: b, after: [a]}]":           "a_1: 1n 4c/n 4c 60s; a_2: 1n 4c/n 4c 60s; b: 1c 60s <a_1 <a_2",
		"---\ntasks:\n- script: |\n    #!/bin/sh\n    #SBATCH -J in -n3\n":                  "in: 3c",
		"tasks: [{script: bad.sbatch}]":                                                     "bad.sbatch, line 2: #SBATCH --hold",
		"tasks: [{script: gone.sbatch}]":                                                    "gone.sbatch: file does not exist",
		"# a\ntasks:\n- &a {name: 010, cores: 2, exclusive: yes}\n- {<<: *a, name: 1.10}\n": "010: 2c whole 60s; 1.10: 2c whole 60s",
		"tasks: [{corse: 2}]":                                                               "tasks/0/corse: there is no such field",
		"tasks:\n- cores: 2\n  cores: 3":                                                    `line 3: "cores" is given twice`,
		"tasks: [{}]\n---\ntasks: [{}]":                                                     "a second YAML document",
		"tasks:\n\t- cores: 2":                                                              "line 2 is indented with a tab",
		"```yaml\ntasks: [{}]\n```":                                                         "line 1 has a Markdown fence",
		"{\"tasks\": [\n{\"cores\": 2},\n]}":                                                "line 2: not valid JSON: remove the comma",
		"{\"tasks\": [{\"cores\": 2, }]}":                                                   "remove the comma",
		"budget: 10.50\ntasks: [{cores: 2}]":                                                "2c",
		"tasks: &a [*a]":                                                                    "too large or too deep",
		"tasks: [{command: [echo, {i}]}]":                                                   "tasks/0/command/1",
	} {
		if got := sizes(document, options); !strings.Contains(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", document, got, want)
		}
	}
	if got := sizes(`{"tasks": [{"script": "/etc/passwd"}]}`, importer.Options{}); !strings.Contains(got, "did not come with the request") {
		t.Errorf("the service read a file: %s", got)
	}
}
