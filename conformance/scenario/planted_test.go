package scenario

import (
	"flag"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"parley.example/parley/internal/testenv"
)

var planted = flag.Bool("planted", false, "build the service with each planted bug, and have the simulation find it")

// plantedBugs each replace a piece of one source file, in a build's overlay.
var plantedBugs = []struct{ name, file, sound, broken, breach string }{
	{
		"commit: a reply does not wait for its write", "negotiation/apply.go",
		"if err := receipt(); err != nil {", "if err := receipt(); err != nil && len(c.Records) == 0 {",
		"is not in the store|was said to be|revisions",
	},
	{
		"commit: sites are asked before the intent is recorded", "metasched/sites/transaction.go",
		"t.directory.save(ctx, asked)", "t.directory.save(ctx, foreignOnly(t.Amended))",
		"has no owner",
	},
	{
		"commit: the idempotency key is not in the batch", "negotiation/create.go",
		"attempt.Record(&change.Writes, keyResult{r.ID})", "",
		"two effects under one key|more agreements than",
	},
	{
		"commit: a repair moves a task and records no violation", "metasched/commit.go",
		"task.Start != was.Start {", "task.Start != was.Start && false {",
		"no consent and no violation",
	},
	{
		"recovery: an intent with no commit is not aborted", "metasched/sites/directory.go",
		"if r.State == Intended {", "if false {",
		"has no owner|still counts",
	},
	{
		"recovery: built-in sites forget their reservations", "metasched/sites/directory.go",
		"s.locked(func() { s.book.enter(r) })", "if s.Foreign() {\ns.book.enter(r)\n}",
		"past its capacity|still counts",
	},
	{
		"blame: a penalty is paid by whoever earns most", "metasched/billing/penalty.go",
		"cmp.Or(parties.Liable, p.Operator)", "cmp.Or(p.mainEarner(parties.Earnings))",
		"was not at fault",
	},
	{
		"progress: a large workflow stops moving its tasks earlier", "metasched/pull.go",
		"if table.FirstMovable(s.now) == 0 {", "if table.FirstMovable(s.now) == 0 || table.Open() > pullAllUpTo {",
		"while it could run",
	},
	{
		"fencing: sites are called without a look at the lease", "metasched/sites/guard.go",
		"return g.leadership()", "return nil",
		"a deposed writer",
	},
	{
		"fencing: a release is not guarded", "metasched/sites/guard.go",
		"if err := g.refusal(); err != nil {\n\t\treturn err\n\t}", "",
		"a deposed writer asked a site to release",
	},
}

// TestPlantedBugs shows that the simulation can fail. It is slow, since each bug is a build.
func TestPlantedBugs(t *testing.T) {
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			file := must(filepath.Abs("../../" + bug.file))(t)
			source := string(testenv.Read(t, file))
			if n := strings.Count(source, bug.sound); n != 1 {
				t.Fatalf("%s has %q %d times: plant the bug in the code as it is now", bug.file, bug.sound, n)
			} else if !*planted {
				return
			}
			dir := t.TempDir()
			testenv.Write(t, dir, "broken.go", strings.Replace(source, bug.sound, bug.broken, 1))
			testenv.Write(t, dir, "overlay.json", string(must(json.Marshal(map[string]map[string]string{"Replace": {file: filepath.Join(dir, "broken.go")}}))(t)))
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", filepath.Join(dir, "overlay.json"), "-vet=off", "-failfast", "-run", "Simulation", ".", "-seeds", "1-2000").CombinedOutput()
			found := regexp.MustCompile(`FAIL: TestSimulation/(\d+).*\n.*?: (at .*(?:` + bug.breach + `).*)`).FindSubmatch(out)
			if found == nil {
				t.Fatalf("the simulation did not find it:\n%.2000s", out)
			}
			t.Logf("seed %s, %s", found[1], found[2])
		})
	}
}
