package system

import (
	"path/filepath"
	"strings"
	"testing"

	"parley.example/parley/internal/testenv"
)

func TestRetentionRemovesTheFilesOfRuns(t *testing.T) {
	t.Parallel()
	s := serve(t, oneMachine+"retention: {agreements: 1s}\n")
	precious := testenv.Write(t, t.TempDir(), "precious", "kept")
	live := s.submit(script("long", "pwd; sleep 50"))
	defer s.run("cancel", live.ID)
	runs, _, _ := strings.Cut(s.awaitLog(live, "long"), "/work/"+live.ID)
	files := func(id string) int {
		state, _ := filepath.Glob(filepath.Join(runs, id+"*"))
		work, _ := filepath.Glob(filepath.Join(runs, "work", id))
		return len(state) + len(work)
	}
	ended := s.submit(script("short", "mkdir locked; ln -s "+filepath.Dir(precious)+" locked/link; chmod 500 locked"))
	bag := s.status("book", "--range", "i=1..2", "--default-runtime", "5s", "--", "touch", "{i}")
	for _, id := range []string{ended.ID, bag.ID} {
		testenv.Eventually(t, "the agreement is dropped", func() bool {
			status, _ := s.call("GET", "/v1/agreements/"+id, "")
			return status == 404
		})
		if n := files(id); n != 0 {
			t.Errorf("%s has left %d folders", id, n)
		}
	}
	if files(live.ID) != 2 || string(testenv.Read(t, precious)) != "kept" {
		t.Error("files of others are gone")
	}
}
