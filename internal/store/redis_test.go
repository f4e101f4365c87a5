package store_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"parley.example/parley/internal/store"
	"parley.example/parley/internal/testenv"
)

func dial(t *testing.T, url string) (*store.Redis, error) {
	address, err := store.ParseRedisAddress(url)
	if err != nil {
		return nil, err
	}
	return store.OpenRedis(t.Context(), address)
}

func connect(t *testing.T, url string) *store.Redis {
	t.Helper()
	r, err := dial(t, url)
	must(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// acquire waits for the lease.
func acquire(t *testing.T, r *store.Redis) (tenure *store.Tenure) {
	t.Helper()
	testenv.Eventually(t, "the lease is ours", func() bool {
		tenure, _ = r.Acquire(t.Context(), "http://writer")
		return tenure != nil
	})
	t.Cleanup(func() { _ = tenure.Close() })
	return tenure
}

func TestAnUnsafeRedisIsRefused(t *testing.T) {
	server := testenv.StartRedis(t)
	for _, s := range [][3]string{
		{"appendfsync", "everysec", "always"}, {"no-appendfsync-on-rewrite", "yes", "no"},
		{"maxmemory-policy", "allkeys-lru", "noeviction"}, {"appendonly", "no", "yes"},
	} {
		must(t, server.Client.ConfigSet(t.Context(), s[0], s[1]).Err())
		if _, err := dial(t, server.URL()); err == nil || !strings.Contains(err.Error(), s[0]+" "+s[2]) {
			t.Errorf("%s %s: got %v", s[0], s[1], err)
		}
	}
	for _, url := range []string{"redis://:hunter2@" + server.Address + "/x", "redis://:hunter2%@" + server.Address, "redis://a:hunter2@" + server.Address} {
		if _, err := dial(t, url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestAReplacedWriterChangesNothing(t *testing.T) {
	server := testenv.StartRedis(t)
	one, other := connect(t, server.URL()), connect(t, server.URL())
	old := acquire(t, one)
	if _, err := other.Acquire(t.Context(), ""); !errors.Is(err, store.ErrInUse) {
		t.Fatalf("a second writer got %v", err)
	}
	time.Sleep(time.Millisecond) // epochs that are lost go by the clock
	// The old writer's clock says that its lease holds, so only Redis can stop it.
	must(t, errors.Join(one.Resign(t.Context()), server.Client.HDel(t.Context(), "parley:lineage", "epoch").Err()))
	next := acquire(t, other)
	if err := put(old, "late", 1)(); !errors.Is(err, store.ErrDeposed) || !errors.Is(old.Verify(), store.ErrFailed) {
		t.Errorf("the old writer's write gave %v", err)
	}
	if _, err := notes.Get(next, "late"); !errors.Is(err, store.ErrNotFound) || next.Epoch <= old.Epoch {
		t.Errorf("the late write: %v; the epoch went from %d to %d", err, old.Epoch, next.Epoch)
	}
	must(t, errors.Join(one.Resign(t.Context()), next.Verify()))
	acquire(t, other)
	if err := next.Verify(); !errors.Is(err, store.ErrDeposed) {
		t.Errorf("the same process's earlier tenure gave %v", err)
	}
}

func TestAnEmptiedRedisIsNotServed(t *testing.T) {
	server := testenv.StartRedis(t)
	writer, standby := connect(t, server.URL()), connect(t, server.URL())
	acquire(t, writer)
	_, err := standby.Writer(t.Context())
	must(t, errors.Join(err, server.Client.FlushAll(t.Context()).Err()))
	for _, r := range []*store.Redis{writer, standby} {
		if _, err := r.Acquire(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "restore a backup") {
			t.Errorf("got %v", err)
		}
	}
}

func TestWritesWaitForReplicasAndOutliveTheMaster(t *testing.T) {
	t.Parallel()
	master := testenv.StartRedis(t)
	var replicas []*testenv.Redis
	for range 2 {
		replicas = append(replicas, testenv.StartRedis(t, "replicaof "+master.HostAndPort(), "min-replicas-to-write 1"))
	}
	master.AwaitReplicas(2)
	if _, err := dial(t, master.URL()); err == nil || !strings.Contains(err.Error(), "min-replicas-to-write 1") {
		t.Errorf("a master that waits for no replica: %v", err)
	}
	must(t, master.Client.ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
	sentinel := testenv.StartSentinel(t, master)
	testenv.Eventually(t, "the Sentinel knows both", func() bool {
		return strings.Contains(sentinel.Client.Info(t.Context(), "sentinel").Val(), "slaves=2")
	})
	shared := connect(t, sentinel.URL()+"?master_name=parley")

	s := acquire(t, shared)
	for _, r := range replicas {
		r.Signal(syscall.SIGSTOP)
	}
	if err := put(s, "alone", 1)(); !errors.Is(err, store.ErrFailed) {
		t.Errorf("a write that no replica has gave %v", err)
	}
	for _, r := range replicas {
		r.Signal(syscall.SIGCONT)
	}

	s = acquire(t, shared)
	must(t, put(s, "kept", 1)())
	master.Kill()
	<-s.Failed()
	next := acquire(t, shared)
	if _, err := notes.Get(next, "kept"); err != nil || next.Epoch <= s.Epoch || next.StoreID != s.StoreID {
		t.Errorf("after the failover: %v, and the epoch went from %d to %d", err, s.Epoch, next.Epoch)
	}
}

// largeBatch has keys that differ in few places, as those of one agreement's tasks do.
func largeBatch(writes int) *store.Batch {
	var b store.Batch
	for i := range writes {
		b.Put("tasks", fmt.Sprintf("01936b2e-7c1a-7def-8a55-3f0c2d9e4b17/%08d", i), fmt.Appendf(nil, "%200d", i))
	}
	return &b
}

func TestALargeWriteKeepsTheLease(t *testing.T) {
	server := testenv.StartRedis(t)
	s := acquire(t, connect(t, server.URL()))
	// Redis holds the write back for longer than a plain lease, as a slow one would.
	landed := s.Submit(largeBatch(200_000))
	testenv.Eventually(t, "the lease is longer", func() bool {
		return server.Client.PTTL(t.Context(), "parley:lease").Val() > 5*time.Second
	})
	must(t, server.Client.Do(t.Context(), "CLIENT", "PAUSE", 2500).Err())
	must(t, errors.Join(landed(), s.Verify()))
	testenv.Eventually(t, "the lease is short again", func() bool {
		return server.Client.PTTL(t.Context(), "parley:lease").Val() <= 2*time.Second
	})
}

func TestAReplacedWriterLandsNoLargeWrite(t *testing.T) {
	server := testenv.StartRedis(t)
	one := connect(t, server.URL())
	old := acquire(t, one)
	must(t, one.Resign(t.Context()))
	next := acquire(t, connect(t, server.URL()))
	if err := old.Submit(largeBatch(10_000))(); !errors.Is(err, store.ErrDeposed) {
		t.Errorf("the old writer's write gave %v", err)
	}
	if found, err := next.Scan("tasks", store.Range{Limit: 1}); len(found) > 0 || err != nil {
		t.Errorf("found %v, %v", found, err)
	}
}

func TestARedisThatHidesItsSettingsNeedsTheAdminsWord(t *testing.T) {
	const hide = `rename-command CONFIG ""`
	durable := testenv.StartRedis(t, hide)
	volatile := testenv.StartRedis(t, hide, "appendonly no")
	replicated := testenv.StartRedis(t, hide, "appendonly no")
	testenv.StartRedis(t, "replicaof "+replicated.HostAndPort())
	replicated.AwaitReplicas(1)
	evicting := testenv.StartRedis(t, hide, "maxmemory-policy volatile-lru")
	open := testenv.StartRedis(t, "appendfsync everysec")
	for url, want := range map[string]string{
		durable.URL():                      "add ?managed=true",
		volatile.URL() + "?managed=true":   "append-only file",
		replicated.URL() + "?managed=true": "min_replicas=1",
		evicting.URL() + "?managed=true":   "noeviction",
		open.URL() + "?managed=true":       "appendfsync always",
	} {
		if _, err := dial(t, url); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
	for _, url := range []string{durable.URL() + "?managed=true", replicated.URL() + "?managed=true&min_replicas=1"} {
		s := acquire(t, connect(t, url))
		must(t, errors.Join(put(s, "kept", 1)(), s.Submit(largeBatch(10_000))()))
	}
}
