package script_test

import (
	"errors"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/script"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/internal/testenv"
)

func TestTheExampleKeepsTheContract(t *testing.T) {
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	args := []string{testenv.Root("docs", "examples", "adapter.py"), filepath.Join(t.TempDir(), "book.json")}
	site, err := script.New(script.Config{Program: testenv.Program(t, "python3"), Args: args})
	if err != nil {
		t.Fatal(err)
	}
	sitetest.Test(t, site, adapters.User{Name: me.Username})
	if found := site.Check(t.Context(), []adapters.User{{Name: "$(id)"}}); len(found) != 1 || !found[0].Failed || found[0].Detail != "missing: $(id)" {
		t.Errorf("the check found %+v", found)
	}
}

func TestABrokenAdapterGivesAnError(t *testing.T) {
	for text, want := range map[string]string{
		`sleep 60 & sleep 60`:           "did not answer in time",
		`echo no licence >&2; exit 3`:   "no licence",
		`kill -9 $$`:                    "killed",
		`echo Welcome to the cluster`:   "not a response",
		`true`:                          "not a response",
		`cat /dev/zero`:                 "more than 16 MiB",
		`cat /dev/zero >&2`:             "more than 16 MiB",
		`echo '{}'`:                     "missing",
		`echo '{"survey": {"nod": 1}}'`: "unknown",
		`echo '{"survey": {"pool": {"nodes": 4}}}'`:                                                           "impossible size",
		`echo '{"survey": {"nodes": [{"name": "a", "cores": 1}], "reservations": [{"start": 9, "end": 1}]}}'`: "impossible time",
		`echo '{"survey": {"nodes": [{"name": "a", "cores": 1}], "gap": -1}}'`:                                "impossible forgets or gap",
		`echo '{"error": {"kind": "odd", "message": "on fire"}}'`:                                             "on fire",
	} {
		t.Run(text, func(t *testing.T) {
			timeout := time.Minute
			if strings.HasPrefix(text, "sleep") {
				timeout = 50 * time.Millisecond
			}
			site, err := script.New(script.Config{Program: "/bin/sh", Args: []string{"-c", text}, Timeout: timeout})
			if err != nil {
				t.Fatal(err)
			}
			if _, err := site.Survey(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("the survey gave %v", err)
			}
			_, err = site.Reserve(t.Context(), adapters.Reservation{Key: "parley-a"}, adapters.User{})
			if released := site.Release(t.Context(), "parley-a"); !errors.Is(err, adapters.ErrOutcomeUnknown) || released == nil {
				t.Errorf("reserving gave %v, and releasing %v", err, released)
			}
		})
	}
}
