package system

import (
	"fmt"
	"os"
	"testing"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// The guides are followed by a client who is no admin, under the Unix account that the
// clusters know. Campus is Slurm 22.05 behind an agent that is not root, and national is Slurm 24.11 with GPUs.
func TestTheGuidesOnSlurm(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "snakemake")
	national := startGPUCluster(t)
	campus := testenv.StartSlurm(t, "campus", 4, "CPUS=4", "SLURM_USER="+agentAccount)
	s := serve(t, fmt.Sprintf(`reconcile: 1s
sites:
  - {name: campus, adapter: agent}
  - {name: national, adapter: slurm, slurm: {conf: %s, bin: %s, work_dir: %s, start_delay: 5s}, users: {alice: {user: %s, account: lab}}}
`, national.Conf, national.Bin, national.WorkDir(), userAccount))
	agent := s.startSudoAgent("campus", "conf: "+campus.Conf, "")
	agent.kill()
	agent.shell("sed -i 's/bob: {[a-z: ]*}/teacher: {group: nogroup}/' agent.yaml")
	agent.start()
	tokens := map[string]string{"alice": s.as("alice").token, "teacher": s.as("teacher").token}

	testenv.Eventually(t, "the service knows of the teacher", func() bool {
		return output[api.Page[api.SiteStatus]](s.with(tokens["teacher"]), "sites").Items[0].Bookable
	})

	for _, guide := range []struct {
		page, client string
		prints       []string
	}{
		{"script", "alice", []string{`rank 0 is done`, `rank 1 is done`}},
		{"engine", "alice", []string{`a ran in parley-`, `b ran in parley-`}},
		{"forecast", "alice", []string{`(?s)(model@\d{4}.*){7}is Terminated`}},
		{"two-clusters", "alice", []string{`clean +campus`, `count +national`, `(?m)^2 kinds$`}},
		{"gpus", "alice", []string{`campus +.*has no gpus`, `training on \d,\d`, `SBATCH_RESERVATION=.?parley-`}},
		{"class", "teacher", []string{`(?s)(block@\d{4}.*){12}`, `hello from parley-`}},
	} {
		t.Run(guide.page, func(t *testing.T) {
			t.Parallel()
			reader := reader{account: userAccount, bin: agent.dir, environment: []string{
				"PARLEY_URL=" + s.url, "PARLEY_TOKEN=" + tokens[guide.client], "SLURM_CONF=" + campus.Conf,
			}}
			expectAll(t, reader.follow(t, "docs/guides/"+guide.page+".md"), guide.prints...)
		})
	}
}

func TestTheGuideToMarkets(t *testing.T) {
	t.Parallel()
	expectAll(t, reader{prelude: startDemo}.follow(t, "docs/guides/market.md"), `block +gpu-lab +4 cores .* leased`, `You paid 2\.40`)
}

func TestTheSlurmTutorial(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		testenv.Lacking(t, "the tutorial is for root")
	}
	cluster := testenv.StartSlurm(t, "first", 2)
	out := reader{environment: []string{"SLURM_CONF=" + cluster.Conf, "JOB_USER=" + userAccount}}.follow(t, "docs/tutorial-slurm.md")
	expectAll(t, out, `ok +rights`, `ReservationName=parley-`, `is Terminated`, `job \d+ ran as `+userAccount)
}
