package system

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/app"
	"parley.example/parley/internal/store"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/market/ledger"
)

// restored returns a service that was started on a backup.
func restored(t *testing.T, backup, config string) *service {
	t.Helper()
	s := configure(t, config)
	s.expectOutput(0, "Restored", "restore", backup, "--config", s.configFile())
	s.expectOutput(1, "replaces none", "restore", backup, "--config", s.configFile())
	s.expectOutput(0, "Every invariant holds", "fsck", "--config", s.configFile())
	s.start()
	return s
}

func (s *service) backUp() string {
	s.t.Helper()
	path := filepath.Join(s.dir, "backup")
	s.expectOutput(0, "Backed up", "backup", path, "--config", s.configFile())
	return path
}

func TestFromTheEmbeddedStoreToRedisAndBack(t *testing.T) {
	t.Parallel()
	far := serve(t, "sites: [{name: far, nodes: 4}]")
	sites := "sites: [{name: home, nodes: 2}, " + far.asPeer("partner", "far") + "]"
	first := serve(t, sites)
	first.status("book", "--site=home", "--cores=2", "--for=1h")
	abroad := first.status("book", "--site=partner", "--for=1h")
	all := func(s *service) string {
		out, _ := s.run("list", "--json")
		return out
	}
	first.backUp() // for the next to replace
	first.expectOutput(2, "is not a backup", "backup", first.configFile(), "--config", first.configFile())
	before, backup := all(first), first.backUp()
	first.expectOutput(0, "Every invariant holds", "fsck", "--config", first.configFile())
	first.expectOutput(1, "past its capacity", "fsck", backup, "--config", configure(t, "sites: [{name: home, nodes: 1}]").configFile())
	first.expectOutput(2, "did not write it", "restore", first.configFile(), "--config", first.configFile())
	first.kill()

	second := restored(t, backup, "store: "+testenv.StartRedis(t).URL()+"\n"+sites)
	expect(t, "the agreements in Redis", all(second), before)
	backup = second.backUp()
	second.kill()
	third := restored(t, backup, sites)
	expect(t, "the agreements, back again", all(third), before)

	third.status("cancel", abroad.ID)
	third.kill()
	third.start()
	third.expectOutput(1, "parley site confirm", "book", "--site=partner", "--for=1h")
	third.expectOutput(1, "parley site confirm", "site", "selftest", "partner")
	there := func() api.State { return far.status("show", abroad.Tasks[0].Reservation).State }
	expect(t, "the state at the site, before the admin's word", there(), api.Observed)
	third.expectOutput(0, "partner", "site", "confirm")
	testenv.Eventually(t, "the site has let go", func() bool { return there() == api.Terminated })
	third.kill()
	third.start()
	third.status("book", "--site=partner", "--for=1h")
}

var writeSample = flag.Bool("write-sample", false, "store a sample of the current format, if there is none")

const sampleSites = "sites: [{name: a, nodes: 4, prices: {cores: 1}}]"

func samplePath(format int, kind string) string {
	return filepath.Join("testdata", fmt.Sprintf("format-%d.%s", format, kind))
}

// storeSample keeps the store and the backup of a service that has had some use.
func storeSample(t *testing.T) {
	s := serve(t, sampleSites)
	alice := s.as("alice")
	output[ledger.Account](s, "account", "open", "admin")
	output[ledger.Account](s, "account", "open", "alice")
	output[ledger.Entry](s, "account", "deposit", "alice", "100")
	book := []string{"book", "--cores=4", "--for=2h", "--not-before=2200-01-01T00:00:00Z"}
	alice.status(book...)
	alice.status("cancel", alice.status(book...).ID)
	backup := testenv.Read(t, s.backUp())
	s.signal(syscall.SIGTERM)
	_ = s.process.Wait()
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	// A buffer takes any write.
	_, _ = zipped.Write(testenv.Read(t, app.StoreFile(filepath.Join(s.dir, "data"))))
	_ = zipped.Close()
	testenv.Write(t, ".", samplePath(store.Format, "db.gz"), packed.String())
	testenv.Write(t, ".", samplePath(store.Format, "backup"), string(backup))
}

// serveSample starts a service on a stored sample.
func serveSample(t *testing.T, path, config string) *service {
	t.Helper()
	s := configure(t, config)
	zipped, err := gzip.NewReader(bytes.NewReader(testenv.Read(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	file, err := io.ReadAll(zipped)
	if err := errors.Join(err, os.Mkdir(filepath.Join(s.dir, "data"), 0o700)); err != nil {
		t.Fatal(err)
	}
	testenv.Write(t, s.dir, app.StoreFile("data"), string(file))
	s.start()
	return s
}

// The sample has a workflow and a bag whose programs were running, with limits of many years, and
// a series of three dates for which a task's deadline left only one. The programs now end at once.
func TestWorkInFormatOneGoesOn(t *testing.T) {
	t.Parallel()
	s := serveSample(t, "testdata/format-1-running.db.gz", "sites: [{name: a, nodes: 4, execute: [admin], prices: {cores: 0.01}}]")
	all := output[api.Page[api.Status]](s, "list").Items
	workflow, bag, series := all[0].ID, all[1].ID, all[2].ID
	for _, id := range []string{workflow, bag} {
		s.expectOutput(0, "done", "watch", id)
		expect(t, "the outcome", s.status("show", id).Outcome, api.OutcomeDone)
	}
	expect(t, "the attempts at the task that was running", s.status("show", workflow).Tasks[1].Attempts, 1)
	expect(t, "the bag's successes", s.status("show", bag).Bag.Succeeded, 2)
	expect(t, "the tasks of the series", len(s.status("show", series).Tasks), 2)
	expect(t, "the tasks once it is changed", len(s.status("change", series, "--for=30m").Tasks), 6)
	s.expectOutput(0, "Every invariant holds", "fsck", "--config", s.configFile())
}

func TestEachFormatOpens(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat(samplePath(store.Format, "backup")); err != nil && *writeSample {
		storeSample(t)
	}
	for format := 1; format <= store.Format; format++ {
		kept := serveSample(t, samplePath(format, "db.gz"), sampleSites)
		for _, s := range []*service{kept, restored(t, samplePath(format, "backup"), sampleSites)} {
			s.expectOutput(0, "Every invariant holds", "fsck", "--config", s.configFile())
			alice := s.as("alice")
			all := output[api.Page[api.Status]](alice, "list").Items
			if len(all) != 2 || all[0].State != api.Observed || all[1].State != api.Terminated {
				t.Fatalf("format %d has %+v", format, all)
			}
			expect(t, "the next start", alice.status("quote", "--for=1h", "--not-before=2200-01-01T00:00:00Z").Start, all[0].End)
			expect(t, "the balance", output[ledger.Account](alice, "account", "show", "alice").Balance, 9200)
			alice.status("cancel", all[0].ID)
			expect(t, "the balance after a refund", output[ledger.Account](alice, "account", "show", "alice").Balance, 10000)
		}
	}
}
