package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Redis is a throw-away Redis or Sentinel on loopback.
type Redis struct {
	Address string
	Client  *redis.Client

	t             testing.TB
	program, conf string
	process       *exec.Cmd
}

// StartRedis starts a Redis that keeps what it acknowledges, unless further
// lines of redis.conf say otherwise.
func StartRedis(t testing.TB, lines ...string) *Redis {
	t.Helper()
	return startRedis(t, "redis-server", append([]string{"appendonly yes", "appendfsync always", `save ""`, "repl-diskless-sync-delay 0"}, lines...))
}

// StartSentinel starts a Sentinel that watches a master under the name "parley".
func StartSentinel(t testing.TB, master *Redis) *Redis {
	t.Helper()
	return startRedis(t, "redis-sentinel", []string{
		"sentinel monitor parley " + master.HostAndPort() + " 1", "sentinel down-after-milliseconds parley 1000", "sentinel failover-timeout parley 3000",
	})
}

func startRedis(t testing.TB, program string, lines []string) *Redis {
	t.Helper()
	r := &Redis{Address: FreeAddress(t), t: t, program: Program(t, program)}
	dir := t.TempDir()
	_, port, _ := net.SplitHostPort(r.Address)
	r.conf = Write(t, dir, "redis.conf", fmt.Sprintf("bind 127.0.0.1\nport %s\ndir %q\n%s\n", port, dir, strings.Join(lines, "\n")))
	r.Client = redis.NewClient(&redis.Options{Addr: r.Address, MaxRetries: -1, DialerRetries: 1})
	r.Start()
	t.Cleanup(func() {
		r.Kill()
		_ = r.Client.Close()
	})
	return r
}

// URL returns the value of the key store.
func (r *Redis) URL() string { return "redis://" + r.Address }

// HostAndPort returns the address as redis.conf takes it.
func (r *Redis) HostAndPort() string { return strings.Replace(r.Address, ":", " ", 1) }

// Start starts it again, and waits until it has loaded its data.
func (r *Redis) Start() {
	r.t.Helper()
	r.process = exec.CommandContext(context.WithoutCancel(r.t.Context()), r.program, r.conf)
	if err := r.process.Start(); err != nil {
		r.t.Fatal(err)
	}
	Eventually(r.t, "Redis answers", func() bool { return r.Client.Ping(r.t.Context()).Err() == nil })
}

// Signal sends it a signal.
func (r *Redis) Signal(signal os.Signal) { _ = r.process.Process.Signal(signal) }

// Kill is kill -9.
func (r *Redis) Kill() {
	r.Signal(os.Kill)
	_ = r.process.Wait()
}

// AwaitReplicas waits until n replicas have all that it has.
func (r *Redis) AwaitReplicas(n int) {
	r.t.Helper()
	Eventually(r.t, "the replicas are in step", func() bool {
		ctx := r.t.Context()
		pipe := r.Client.Pipeline()
		pipe.Set(ctx, "probe", "", 0)
		reached := pipe.Do(ctx, "WAIT", n, 100)
		_, err := pipe.Exec(ctx)
		return err == nil && reached.Val() == int64(n)
	})
}
