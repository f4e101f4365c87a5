package system

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// replicas is services that share a Redis, each through a proxy of its own.
type replicas struct {
	redis  *testenv.Redis
	all    []*service
	cables map[*service]*testenv.Proxy
}

func replicate(t testing.TB, n int, config string) *replicas {
	t.Helper()
	r := &replicas{redis: testenv.StartRedis(t), cables: map[*service]*testenv.Proxy{}}
	for range n {
		cable := testenv.StartProxy(t, r.redis.Address)
		s := serve(t, fmt.Sprintf("store: redis://%s\n%s", cable.Address, config))
		r.all, r.cables[s] = append(r.all, s), cable
	}
	return r
}

// lease returns a field of the lease, or nothing if nobody has it.
func (r *replicas) lease(field string) string {
	return r.redis.Client.HGet(r.all[0].t.Context(), "parley:lease", field).Val()
}

func (r *replicas) writer() *service {
	at := -1
	testenv.Eventually(r.all[0].t, "there is a writer", func() bool {
		url := r.lease("url")
		at = slices.IndexFunc(r.all, func(s *service) bool { return s.url == url })
		return at >= 0
	})
	return r.all[at]
}

func (s *service) signal(signal syscall.Signal) {
	s.t.Helper()
	if err := s.process.Process.Signal(signal); err != nil {
		s.t.Fatal(err)
	}
}

func TestAnyReplicaServesAndAWriterHandsOver(t *testing.T) {
	t.Parallel()
	r := replicate(t, 2, "sites: [{name: a, nodes: 1}]")
	writer, standby := r.all[0], r.all[1]
	booked := standby.as("alice").status("book", "--for=1h")
	expect(t, "its owner, at the writer", writer.status("show", booked.ID).Owner, "alice")
	status, _ := standby.call("POST", "/v1/replicas", "", "Authorization:Bearer prl_nobody_vouched_for_this")
	expect(t, "a stranger's introduction", status, http.StatusForbidden)

	for _, s := range r.all {
		s.signal(syscall.SIGHUP)
		testenv.Eventually(t, "it has reloaded", func() bool {
			return strings.Contains(string(testenv.Read(t, filepath.Join(s.dir, "log"))), "is reloaded")
		})
	}
	expect(t, "the writer after a reload", r.writer(), writer)

	holder := r.lease("holder")
	var busy sync.WaitGroup
	busy.Go(func() {
		for range 50 {
			standby.expectOutput(0, "Observed", "book", "--for=1m")
		}
	})
	writer.signal(syscall.SIGTERM)
	if err := writer.process.Wait(); err != nil || r.lease("holder") == holder {
		t.Errorf("the writer ended with %v, and the lease is %q's", err, r.lease("url"))
	}
	busy.Wait()
	expect(t, "the bookings", len(output[api.Page[api.Status]](standby, "list").Items), 50)

	r.redis.Kill()
	testenv.Eventually(t, "it is not ready", func() bool {
		status, _ := standby.call("GET", "/readyz", "")
		return status == http.StatusServiceUnavailable
	})
	status, _ = standby.call("GET", "/healthz", "")
	expect(t, "its health without Redis", status, http.StatusOK)
}

func TestAnotherParleyRefusesAReplacedWriter(t *testing.T) {
	t.Parallel()
	far := serve(t, "sites: [{name: far, nodes: 4}]")
	r := replicate(t, 2, "sites: ["+far.asPeer("partner", "far")+"]")
	there := r.all[1].status("book", "--for=1h").Tasks[0].Reservation
	stale := fmt.Sprintf("Parley-Fence:%s.%s", r.redis.Client.HGet(t.Context(), "parley:lineage", "id").Val(), r.lease("epoch"))
	status, _ := far.call("GET", "/v1/agreements/"+there, "", stale)
	expect(t, "the writer's call", status, http.StatusOK)

	r.all[0].signal(syscall.SIGTERM)
	_ = r.all[0].process.Wait()
	r.all[1].status("book", "--for=1h")
	far.kill()
	far.start()
	status, _ = far.call("DELETE", "/v1/agreements/"+there, "", stale)
	expect(t, "the replaced writer's call", status, http.StatusConflict)
	expect(t, "the state at the peer", far.status("show", there).State, api.Observed)
}

func TestAWriterWithAnotherDataFolderRunsNothingAgain(t *testing.T) {
	t.Parallel()
	r := replicate(t, 2, "sites: [{name: a, nodes: 1, execute: [admin]}]")
	writer, standby := r.all[0], r.all[1]
	gate := filepath.Join(writer.dir, "gate")
	booked := writer.submit(
		script("first", fmt.Sprintf("echo once | tee -a $PARLEY_SHARED/ran; until [ -e %s ]; do sleep 0.05; done", gate)),
		script("second", "cat $PARLEY_SHARED/ran")+`, "after": ["first"]`)
	writer.awaitLog(booked, "first")
	writer.kill()
	testenv.Write(t, writer.dir, "gate", "")
	testenv.Eventually(t, "the standby has taken over", func() bool { return r.lease("url") == standby.url })
	standby.awaitReady()
	done := standby.await(booked)
	expect(t, "tasks", outcomes(done), "first succeeded 1 exit 0; second succeeded 1 exit 0")
	expect(t, "what the first left for the second", standby.log(done, "second"), "once\n")
	if exists(filepath.Join(standby.dir, "data", "runs", "work")) {
		t.Error("the new writer ran something in its own folder")
	}
}
