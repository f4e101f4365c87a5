package system

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// fourWay asks for all of four sites at once, with no leeway.
func fourWay(start time.Time) string {
	return fmt.Sprintf(`{"not_before": %q, "deadline": %q, "together": [["slurm", "ge", "oar", "peer"]], "tasks": [
		{"name": "slurm", "sites": ["slurm"], "nodes": 2, "seconds": 1234}, {"name": "ge", "sites": ["ge"], "cores": 4, "seconds": 1234},
		{"name": "oar", "sites": ["oar"], "nodes": 4, "seconds": 1234}, {"name": "peer", "sites": ["peer"], "nodes": 2, "seconds": 1234}]}`,
		start.Format(time.RFC3339), start.Add(1234*time.Second).Format(time.RFC3339))
}

// turnstile holds up a site's reservations for as long as its file exists.
type turnstile string

// before returns a folder of a scheduler's tools, of which the first waits at
// the turnstile unless it is only asked to show something.
func (gate turnstile) before(t *testing.T, bin string, tools ...string) string {
	t.Helper()
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\ncase $* in *show*) ;; *) while [ -e %s ]; do touch %[1]s.reached; sleep 0.02; done; esac\nexec %s/%s \"$@\"\n", gate, bin, tools[0])
	err := os.Chmod(testenv.Write(t, dir, tools[0], script), 0o700)
	for _, tool := range tools[1:] {
		err = errors.Join(err, os.Symlink(filepath.Join(bin, tool), filepath.Join(dir, tool)))
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// beforePeer returns the service as seen through a proxy at which offers wait.
func (gate turnstile) beforePeer(t *testing.T, s service) *service {
	t.Helper()
	target, err := url.Parse(s.url)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for ; r.Method == http.MethodPost && exists(string(gate)); time.Sleep(20 * time.Millisecond) {
			_ = os.WriteFile(string(gate)+".reached", nil, 0o600) // the test waits for it
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	s.url = proxy.URL
	return &s
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestFourKindsOfScheduler(t *testing.T) {
	t.Parallel()
	cell, cluster, slurm := testenv.StartGridEngine(t), testenv.StartOAR(t), testenv.StartSlurm(t, "a", 2)
	far, gates := serve(t, "sites: [{name: far, nodes: 2}]"), t.TempDir()
	gate := func(site string) turnstile { return turnstile(filepath.Join(gates, site)) }
	s := serve(t, fmt.Sprintf(`sites:
  - {name: slurm, adapter: agent}
  - {name: ge, adapter: gridengine, gridengine: {bin: %s, queue: main, pe: smp}, users: {admin: {user: root}}}
  - {name: oar, adapter: oar, oar: {bin: %s}, users: {admin: {user: root}}}
  - %s`, gate("ge").before(t, cell.Bin, "qrsub", "qrstat", "qrdel", "qstat"), gate("oar").before(t, cluster.Bin, "oarsub", "oarstat", "oardel", "oarnodes"),
		gate("peer").beforePeer(t, *far).asPeer("peer", "far")))
	s.startAgent("slurm", fmt.Sprintf("adapter: slurm, slurm: {conf: %s, bin: %s}, users: {admin: {user: root}}",
		slurm.Conf, gate("slurm").before(t, filepath.Dir(testenv.Program(t, "scontrol")), "scontrol", "sinfo", "squeue", "scancel")))
	testenv.Eventually(t, "all are healthy", func() bool { return len(s.healthySites()) == 4 })

	// ours returns the sites that hold something of Parley's, by their own account.
	ours := func() (sites []string) {
		names := map[string][]string{"slurm": slices.Collect(maps.Keys(slurm.Reservations())), "ge": cell.Reservations(), "oar": cluster.Reservations()}
		for _, a := range output[api.Page[api.Status]](far, "list").Items {
			if a.State == api.Observed {
				names["peer"] = append(names["peer"], a.Name)
			}
		}
		for _, site := range slices.Sorted(maps.Keys(names)) {
			for _, name := range names[site] {
				if strings.HasPrefix(name, "parley-") {
					sites = append(sites, site)
				}
			}
		}
		return sites
	}

	start := time.Now().AddDate(0, 1, 0).UTC().Truncate(time.Hour)
	t.Run("one offer is held at all four, and released", func(t *testing.T) {
		a := s.status("book", testenv.Write(t, s.dir, "offer.json", fourWay(start)))
		expect(t, "the sites that hold it", fmt.Sprint(ours()), "[ge oar peer slurm]")
		for site, listed := range map[string][2]string{
			"slurm": {slurm.Reservations()[a.Tasks[0].Reservation]["StartTime"], fmt.Sprint(start.Unix())},
			"ge":    {cell.Run("qrstat", "-xml", "-ar", a.Tasks[1].Reservation), start.Format("<start_time>2006-01-02T15:04:05")},
			"oar":   {cluster.Run("oarstat", "--full", "--job", a.Tasks[2].Reservation), start.Format(time.DateTime)},
			"peer":  {far.status("show", a.Tasks[3].Reservation).Start.String(), start.String()},
		} {
			if !strings.Contains(listed[0], listed[1]) {
				t.Errorf("%s does not list %s: %s", site, listed[1], listed[0])
			}
		}
		s.status("cancel", a.ID)
		expect(t, "the sites that keep it", fmt.Sprint(ours()), "[]")
	})

	for site, take := range map[string]func(start, end time.Time){
		"ge":  func(start, end time.Time) { cell.Take(cell.Host, start, end) },
		"oar": func(start, end time.Time) { cluster.Take("n1", start, end) },
		"slurm": func(start, _ time.Time) {
			slurm.Run("scontrol", "create", "reservation", "ReservationName=admin", "Users=root", "Nodes=n1", fmt.Sprint("StartTime=uts", start.Unix()), "Duration=60")
		},
		"peer": func(start, _ time.Time) { far.status("book", "--for=1h", "--not-before="+start.Format(time.RFC3339)) },
	} {
		t.Run("a refusal at "+site+" leaves nothing at the others", func(t *testing.T) {
			start = start.AddDate(0, 0, 1)
			closed := testenv.Write(t, gates, site, "")
			booking := s.command("book", testenv.Write(t, s.dir, "offer.json", fourWay(start)))
			if err := booking.Start(); err != nil {
				t.Fatal(err)
			}
			// Somebody takes a node there once the others have granted theirs.
			testenv.Eventually(t, "the other three hold it", func() bool { return exists(closed+".reached") && len(ours()) == 3 })
			take(start, start.Add(time.Hour))
			if err := os.Remove(closed); err != nil {
				t.Fatal(err)
			}
			if err := booking.Wait(); booking.ProcessState.ExitCode() != 3 {
				t.Errorf("got %v, and not an alternative", err)
			}
			expect(t, "the sites that keep it", fmt.Sprint(ours()), "[]")
		})
	}

	moved := s.status("change", s.status("book", "--site=ge", "--for=1h", "--not-before=+1d").ID, "--not-before=+2d")
	cell.Run("qrstat", "-ar", moved.Tasks[0].Reservation) // fails for a number that is gone
	s.expectOutput(0, "ok rights this account may reserve in main", "site", "check", "ge")
	s.expectOutput(0, "ok version OAR", "site", "check", "oar")
}

func TestPBSBehindAnAgent(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: a, adapter: agent}]")
	s.startAgent("a", fmt.Sprintf("adapter: pbs, pbs: {bin: %s}, users: {admin: {user: root}}", testenv.MockPBS(t)))
	s.expectOutput(0, "ok version pbs_version", "site", "check", "a")
	s.expectOutput(0, "ok a user's name stays text", "site", "selftest", "a")
}

func TestABrokenAdapterHarmsOnlyItsOwnSite(t *testing.T) {
	t.Parallel()
	const survey = `'{"survey": {"nodes": [{"name": "n1", "cores": 1}, {"name": "n2", "cores": 1}]}}'`
	dir, config := t.TempDir(), "sites:\n  - {name: sound, nodes: 1}\n"
	flaws := map[string]string{
		"hangs": "sleep 60", "crashes": "kill -9 $$", "babbles": "echo Welcome",
		"stints": `read -r request; case $request in
			*'"reserve"'*) echo "$request" | sed 's/.*"reservation":{\([^}]*\)}.*/{"reservation":{"name":"r",\1}}/; s/,"n2"//' ;;
			*'"release"'*) echo '{"released": true}' ;;
			*) echo ` + survey + `; esac`,
	}
	for name, text := range flaws {
		program := testenv.Write(t, dir, name, "#!/bin/sh\n"+text)
		if err := os.Chmod(program, 0o700); err != nil {
			t.Fatal(err)
		}
		config += fmt.Sprintf("  - {name: %s, adapter: exec, exec: {program: %s, timeout: %s}, users: {admin: {user: root}}}\n", name, program, cmp.Or(map[string]string{"hangs": "100ms"}[name], "30s"))
	}
	s := serve(t, config)
	testenv.Eventually(t, "the survey of stints is read", func() bool { return slices.Contains(s.healthySites(), "stints") })
	for name, cause := range map[string]string{"hangs": "in time", "crashes": "killed", "babbles": "not a response", "stints": "less than was asked"} {
		if out, exit := s.run("book", "--site="+name, "--nodes=2", "--for=1h"); exit == 0 || !strings.Contains(out, cause) {
			t.Errorf("a site that %s gave exit %d:\n%s", name, exit, out)
		}
	}
	expect(t, "the healthy sites", fmt.Sprint(s.healthySites()), "[sound]")
	expect(t, "the site of a booking", s.status("book", "--for=1h").Tasks[0].Site, "sound")
}
