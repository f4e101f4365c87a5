package system

import (
	"bytes"
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/uuid"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/app"
	"parley.example/parley/internal/store"
	"parley.example/parley/internal/testenv"
)

var (
	bookings = flag.Int("bookings", 20_000, "how many bookings BenchmarkStores times")
	live     = flag.Int("live", 100_000, "how many live agreements BenchmarkStartUp has")
	finished = flag.Int("finished", 1_000_000, "how many finished agreements BenchmarkStartUp has")
)

const fullSite = "sites: [{name: full, nodes: 128}]"

// Each service gets 32 clients, who book one task at a time.
func BenchmarkStores(b *testing.B) {
	for _, c := range []struct {
		name  string
		start func(*testing.B) []*service
	}{
		{"embedded", func(b *testing.B) []*service { return []*service{serve(b, fullSite)} }},
		{"redis", func(b *testing.B) []*service { return []*service{serve(b, onRedis(testenv.StartRedis(b)))} }},
		{"redis-through-a-standby", func(b *testing.B) []*service {
			config := onRedis(testenv.StartRedis(b))
			serve(b, config)
			return []*service{serve(b, config)}
		}},
		{"redis-with-a-replica", func(b *testing.B) []*service {
			master := testenv.StartRedis(b, "min-replicas-to-write 1")
			testenv.StartRedis(b, "replicaof "+master.HostAndPort())
			master.AwaitReplicas(1)
			return []*service{serve(b, onRedis(master))}
		}},
		{"two-federated-instances", func(b *testing.B) []*service {
			far := serve(b, fullSite)
			return []*service{far, serve(b, "sites: [{name: full, nodes: 128}, "+far.asPeer("partner", "full")+"]")}
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			all := c.start(b)
			offers := all[0].randomOffers()
			for b.Loop() {
				var group sync.WaitGroup
				for _, s := range all {
					group.Go(func() { s.flood(offers, *bookings/len(all)) })
				}
				group.Wait()
			}
			b.ReportMetric(float64(b.N**bookings)/b.Elapsed().Seconds(), "agreements/s")
		})
	}
}

func onRedis(r *testenv.Redis) string { return "store: " + r.URL() + "\n" + fullSite }

// One client books at one instance a site of another's.
func BenchmarkAcrossInstances(b *testing.B) {
	near := serve(b, "sites: ["+serve(b, fullSite).asPeer("partner", "full")+"]")
	for b.Loop() {
		if status, body := near.call("POST", "/v1/agreements?for=1h", ""); status != http.StatusCreated {
			b.Fatalf("got %d %s", status, body)
		}
	}
}

// It times a service from its start until it is ready, after kill -9. On Redis that
// leaves out the wait for the lease. The memory is the service's peak, on Linux.
func BenchmarkStartUp(b *testing.B) {
	for _, kind := range []string{"embedded", "redis"} {
		b.Run(kind, func(b *testing.B) {
			config := fullSite
			var redis *testenv.Redis
			if kind == "redis" {
				redis = testenv.StartRedis(b, "auto-aof-rewrite-percentage 0")
				config = onRedis(redis)
			}
			s := serve(b, config)
			ended := s.status("cancel", s.status("book", "--for=1h").ID)
			s.signal(syscall.SIGTERM)
			_ = s.process.Wait()
			s.withStore(redis, func(db store.Database) error { return multiply(db, ended.ID, *finished-1) })
			s.start()
			s.flood(s.randomOffers(), *live)
			for b.Loop() {
				b.StopTimer()
				s.kill()
				if redis != nil {
					redis.Client.Del(b.Context(), "parley:lease")
				}
				b.StartTimer()
				s.start()
			}
			expect(b, "a finished agreement", s.status("show", ended.ID).State, api.Terminated)
			b.ReportMetric(numberAfter("VmHWM:", string(testenv.Read(b, fmt.Sprintf("/proc/%d/status", s.process.Process.Pid))))/1e3, "MB")
			if redis != nil {
				b.ReportMetric(numberAfter("used_memory:", redis.Client.Info(b.Context(), "memory").Val())/1e6, "Redis-MB")
			}
		})
	}
}

func numberAfter(label, text string) float64 {
	n, _ := strconv.ParseFloat(regexp.MustCompile(label + `\s*(\d+)`).FindStringSubmatch(text)[1], 64)
	return n
}

// withStore opens the store of a service that has stopped: the embedded one, if redis is nil.
func (s *service) withStore(redis *testenv.Redis, use func(store.Database) error) {
	s.t.Helper()
	must := func(err error) {
		s.t.Helper()
		if err != nil {
			s.t.Fatal(err)
		}
	}
	var db store.Database
	var err error
	if redis == nil {
		db, err = store.OpenBolt(app.StoreFile(filepath.Join(s.dir, "data")))
	} else {
		address, _ := store.ParseRedisAddress(redis.URL())
		var shared *store.Redis
		shared, err = store.OpenRedis(s.t.Context(), address)
		must(err)
		defer shared.Close()
		db, err = shared.Acquire(s.t.Context(), "")
	}
	must(err)
	must(use(db))
	must(db.Close())
}

// multiply copies every record of an agreement n times under new ids, which is
// quicker than making and ending as many.
func multiply(db store.Database, id string, n int) error {
	tables, err := db.Tables()
	records := map[string][]store.Entry{}
	for _, table := range tables {
		for e, err := range store.All(db, table, store.Range{}) {
			if err != nil {
				return err
			} else if strings.Contains(e.Key+string(e.Value), id) {
				records[table] = append(records[table], e)
			}
		}
	}
	for ; n > 0 && err == nil; n -= 1000 {
		var batch store.Batch
		for range min(n, 1000) {
			fresh := uuid.Must(uuid.NewV7()).String()
			for table, entries := range records {
				for _, e := range entries {
					key := strings.Replace(e.Key, id, fresh, 1)
					if key == e.Key { // an event's, which is its number
						key += fresh
					}
					batch.Put(table, key, bytes.ReplaceAll(e.Value, []byte(id), []byte(fresh)))
				}
			}
		}
		err = db.Submit(&batch)()
	}
	return err
}
