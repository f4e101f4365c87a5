package slurm

import (
	"slices"
	"strings"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
)

func TestAScriptIsSubmittedWithItsOwnRanks(t *testing.T) {
	q := request{
		Run: &adapters.Run{
			User:  adapters.User{Account: "given"},
			Claim: adapters.Claim{Cores: 8, Resources: []agreement.Resource{{Name: adapters.GPUs, Amount: 2}}},
		},
		nodes: []adapters.Node{{Cores: 4}, {Cores: 4}},
	}
	for want, script := range map[string]agreement.Script{
		"--ntasks-per-node=2 --cpus-per-task=1":            {RanksPerNode: 2},
		"--ntasks=3 --cpus-per-task=2 --qos=q":             {Ranks: 3, CoresPerRank: 2, Options: []string{"--account=other", "--qos=q", "--uid=0"}},
		"--exclusive":                                      {Options: []string{"--exclusive"}},
		"--ntasks=8 --cpus-per-task=1 --ntasks-per-node=4": {Ranks: 9}, // its task has been made smaller
	} {
		if got := strings.Join(q.scriptArgs(&script), " "); got != want {
			t.Errorf("%+v\ngot  %s\nwant %s", script, got, want)
		}
	}
}

func TestAPlainProgramsTextIsNotReadForOptions(t *testing.T) {
	q := request{Run: &adapters.Run{}, layout: &layout{}, nodes: []adapters.Node{{Cores: 1}}}
	if args := q.args(0); !slices.Contains(args, "--ignore-pbs") {
		t.Errorf("sbatch would read #PBS lines: %q", args)
	}
}
