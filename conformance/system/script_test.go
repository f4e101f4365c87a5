package system

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// bookFrom runs parley book in a folder.
func (s *service) bookFrom(folder string, args ...string) (booked api.Status) {
	s.t.Helper()
	cmd := s.command(append([]string{"book", "--json"}, args...)...)
	cmd.Dir = folder
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &booked)
	}
	if err != nil {
		s.t.Fatalf("book %s: %v\n%s", args, err, out)
	}
	return booked
}

// submitFolder returns a folder in which any user may work.
func submitFolder(t *testing.T) string {
	t.Helper()
	folder := testenv.OpenDir(t)
	if err := os.Chmod(folder, 0o777); err != nil {
		t.Fatal(err)
	}
	return folder
}

// onlyFile returns the text of the one file in a folder that matches a pattern.
func onlyFile(t *testing.T, folder, pattern string) string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(folder, pattern))
	if len(files) != 1 {
		t.Fatalf("the files %s are %q", pattern, files)
	}
	return string(testenv.Read(t, files[0]))
}

func TestJobScriptsRunAsWrittenThroughTheAgent(t *testing.T) {
	t.Parallel()
	s, _, _ := startAgentSite(t, "")
	alice := s.as("alice")
	const signalled = `#!/bin/bash
#SBATCH -J warned -t 1 --signal=B:INT@55 -o logs/%x-%5j.out -e errors
trap 'echo caught; kill $!' INT
echo "$SLURM_JOB_NAME $1" >&2
sleep 50 & wait
exit 0
`
	folder := submitFolder(t)
	warned := alice.bookFrom(folder, testenv.Write(t, folder, "warned.sbatch", signalled), "--", "an argument")

	testenv.Write(t, folder, "model.sbatch", string(testenv.Read(t, testenv.Shared(t, "cases/forecast/model.sbatch"))))
	model := alice.await(alice.bookFrom(folder, testenv.Write(t, folder, "forecast.yaml", "tasks: [{script: model.sbatch, environment: {MODEL_SECS: 1}}]")))
	expect(t, "the model", outcomes(model), "model succeeded 1 exit 0")
	printed := onlyFile(t, folder, "model-*.out")
	expect(t, "its log", alice.log(model, "model"), printed)
	expect(t, "its ranks", len(regexp.MustCompile(`(?m)^rank \d on`).FindAllString(printed, -1)), 4)
	if !strings.Contains(printed, "per=2(x2) submit="+folder+"\n") {
		t.Errorf("the model printed:\n%s", printed)
	}
	expect(t, "its result", onlyFile(t, folder, "fc.dat"), "fc\n")

	mistyped := testenv.Write(t, folder, "mistyped.sbatch", "#!/bin/sh\n#SBATCH --time=1 --partition=mian\n")
	alice.expectOutput(2, "mian", "quote", mistyped)

	done := alice.await(warned)
	expect(t, "the script that is signalled", outcomes(done), "warned succeeded 1 exit 0")
	expect(t, "its output", onlyFile(t, folder, "logs/warned-0000?.out"), "caught\n")
	expect(t, "its log", alice.log(done, "warned"), "caught\nwarned an argument\n")
}

func TestJobScriptsRunAsPlainScriptsElsewhere(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: local, nodes: 4, execute: [admin]}]")
	folder := submitFolder(t)
	const fails = "echo $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT; [ $SLURM_ARRAY_TASK_ID != 1 ]\n"

	bag := s.bookFrom(folder, testenv.Write(t, folder, "all.sh", "#!/bin/sh\n#SBATCH -t 1 -a 2-6:2 -o %a.out\n"+fails))
	turns := s.bookFrom(folder, testenv.Write(t, folder, "turns.sh", "#!/bin/sh\n#SBATCH -J turn -t 1 -a 1-2%1\n"+fails))
	pbs := s.bookFrom(folder, testenv.Write(t, folder, "job.pbs", "#PBS -N old -l walltime=30\ncd $PBS_O_WORKDIR; pwd; wc -l <$PBS_NODEFILE\n"))

	bag = s.await(bag)
	expect(t, "the array", bag.Bag.Tally, api.Tally{Tasks: 3, Succeeded: 3})
	expect(t, "a job's log", s.log(bag, "4"), "4 of 3\n")
	expect(t, "a job's file", onlyFile(t, folder, "6.out"), "6 of 3\n")
	turns = s.await(turns)
	expect(t, "one at a time", outcomes(turns), "turn_1 failed 1 exit 1; turn_2 succeeded 1 exit 0")
	expect(t, "the order", turns.Tasks[1].Start.Before(turns.Tasks[0].End), false)
	log, _ := s.run("logs", s.await(pbs).ID)
	expect(t, "the PBS script's log", log, folder+"\n1\n")
}

func TestEachJobOfAnArrayGetsItsGPU(t *testing.T) {
	t.Parallel()
	gpu := startGPUCluster(t)
	alice := serve(t, fmt.Sprintf(`sites:
  - name: gpu
    adapter: slurm
    slurm: {conf: %s, bin: %s, work_dir: %s}
    users: {alice: {user: %s, account: lab}}
`, gpu.Conf, gpu.Bin, gpu.WorkDir(), userAccount)).as("alice")
	const train = `#!/bin/sh
#SBATCH --array=1-2 --gres=gpu:1 --mem=50M --time=1
echo "$SLURM_GPUS_ON_NODE GPU, $SLURM_MEM_PER_NODE MB"
`
	folder := submitFolder(t)
	done := alice.await(alice.bookFrom(folder, testenv.Write(t, folder, "train.sbatch", train)))
	for _, job := range []string{"1", "2"} {
		expect(t, "job "+job, alice.log(done, job), "1 GPU, 50 MB\n")
	}
}
