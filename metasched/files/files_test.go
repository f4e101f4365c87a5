package files_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

const id, owner, maker, quota = "agreement", "alice", "make@2031-03-03", 100

// world is a service with one agreement, and sites that are folders.
type world struct {
	*testing.T
	*files.Service
	store       store.Store
	root, depot string
	later       atomic.Int64 // how far the clock is ahead
	// received counts the bytes that the sites are sent, and garble has the next of them changed on the way.
	received atomic.Int64
	garble   atomic.Bool
	away     atomic.Bool  // no site answers
	stalled  atomic.Int64 // counts the transfers of at least stallAt bytes
	tasks    []string
}

// stallAt is the size from which a file never arrives at a site.
const stallAt = 4 << 20

func newWorld(t *testing.T) *world {
	t.Helper()
	return newWorldWithQuota(t, quota)
}

func newWorldWithQuota(t *testing.T, quota int64) *world {
	t.Helper()
	opened, err := store.OpenBolt(filepath.Join(t.TempDir(), "store"))
	if err != nil {
		t.Fatal(err)
	}
	w := &world{T: t, store: opened, root: t.TempDir(), depot: t.TempDir(), tasks: []string{maker}}
	w.Service = files.New(files.Config{
		Settings: files.Settings{Folder: w.depot, Quota: quota, Keep: 24 * time.Hour},
		Store:    opened,
		Site:     func(name string) (adapters.Folders, error) { return site{w, name}, nil },
		Tasks:    func(string) ([]string, error) { return w.tasks, nil },
		Now:      func() time.Time { return time.Now().Add(time.Duration(w.later.Load())) },
		Log:      slog.New(slog.DiscardHandler),
	})
	t.Cleanup(func() {
		w.Service.Run(t.Context()) // which has ended, so this only stops the work
		w.must(opened.Close())
	})
	w.setState(api.Observed)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) setState(state api.State, uploads ...string) {
	var b store.Batch
	store.Table[negotiation.Record]("agreements").Put(&b, id, &negotiation.Record{ID: id, Owner: owner, State: state})
	files.Retain(&b, id, owner, uploads)
	w.must(w.store.Submit(&b)())
}

type site struct {
	world *world
	name  string
}

func (s site) AllowsRclone() bool { return false }

func (s site) UseFolder(ctx context.Context, r *adapters.Run, request adapters.FolderRequest, stream adapters.Stream) (adapters.FolderResponse, error) {
	if s.world.away.Load() {
		return adapters.FolderResponse{}, errors.New("the site is away")
	}
	if stream.In != nil && request.Files[0].Bytes >= stallAt {
		s.world.stalled.Add(1)
		<-ctx.Done()
		return adapters.FolderResponse{}, ctx.Err()
	}
	if stream.In != nil {
		content, err := io.ReadAll(stream.In)
		if err != nil {
			return adapters.FolderResponse{}, err
		}
		s.world.received.Add(int64(len(content)))
		if s.world.garble.Swap(false) {
			content[0]++
		}
		stream.In = strings.NewReader(string(content))
	}
	if stream.Out != nil && s.world.garble.Swap(false) {
		stream.Out = garbler{stream.Out}
	}
	return workspace.Workspace{Run: r, Root: filepath.Join(s.world.root, s.name)}.UseFolder(ctx, request, stream)
}

// garbler changes the first byte of each write.
type garbler struct{ io.Writer }

func (g garbler) Write(data []byte) (int, error) {
	changed := bytes.Clone(data)
	changed[0]++
	return g.Writer.Write(changed)
}

func checksum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func (w *world) upload(text string) error {
	_, err := w.Receive(owner, checksum(text), 0, int64(len(text)), strings.NewReader(text))
	return err
}

func (w *world) folder(site, task string) string {
	return filepath.Join(w.root, site, id, task+".task")
}

// place has a task's one input, x, placed at a site, and returns what it then holds.
func (w *world) place(site, task string, input agreement.InputFile) (string, error) {
	input.Path = "x"
	need := files.Need{
		Agreement: id, Owner: owner, Place: files.Place{Site: site},
		Task: &workflow.Task{Name: task, Program: &agreement.Program{Inputs: []agreement.InputFile{input}}},
	}
	done := make(chan string, 1)
	w.Stage(id, []files.Need{need}, func(id string) { done <- id })
	<-done
	if err := w.State(need).Err; err != nil {
		return "", err
	}
	return string(testenv.Read(w.T, filepath.Join(w.folder(site, task), "x"))), nil
}

// produce has the maker leave an output x at the site east.
func (w *world) produce(text string, consumed bool) {
	testenv.Write(w.T, w.folder("east", maker), "x", text)
	program := &agreement.Program{Outputs: []agreement.OutputFile{{Path: "x", Consumed: consumed}}}
	w.must(w.Collect(w.Context(), &adapters.Run{Key: "1", Agreement: id, Task: maker, Program: program}, files.Place{Site: "east"}))
}

// keptAfter returns how many files the depot has after a sweep, some time from now.
func (w *world) keptAfter(later time.Duration) int {
	w.later.Store(int64(later))
	w.must(w.Sweep())
	paths, err := filepath.Glob(filepath.Join(w.depot, "*", "*", "*"))
	w.must(err)
	return len(paths)
}

func TestAnUploadGoesOnFromItsCut(t *testing.T) {
	w, sum := newWorld(t), checksum("abcdef")
	cut := io.MultiReader(strings.NewReader("abcd"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := w.Receive(owner, sum, 0, 6, cut); err == nil {
		t.Fatal("a cut upload succeeded")
	}
	if _, err := w.Receive(owner, sum, 5, 6, strings.NewReader("f")); agreement.CodeOf(err) != agreement.WrongState {
		t.Errorf("an upload with a gap: %v", err)
	}
	if upload, err := w.Receive(owner, sum, 4, 6, strings.NewReader("ef")); err != nil || !upload.Complete {
		t.Errorf("the rest: %+v, %v", upload, err)
	}
}

func TestInputsFollowATaskAndReachEachSiteOnce(t *testing.T) {
	w, input := newWorld(t), agreement.InputFile{SHA256: checksum("four")}
	w.must(w.upload("four"))
	w.garble.Store(true)
	for _, step := range []struct {
		site, task string
		received   int64
	}{{"east", "a", 8}, {"east", "b", 8}, {"west", "b", 12}} {
		got, err := w.place(step.site, step.task, input)
		if got != "four" || w.received.Load() != step.received {
			t.Errorf("%+v: got %q and %v, and %d bytes were sent", step, got, err, w.received.Load())
		}
	}
}

func TestAnOutputTravelsOnlyToAnotherSiteAndOnlyAsItWasMade(t *testing.T) {
	w, input := newWorld(t), agreement.InputFile{Producer: maker}
	w.produce("made", true)
	if got, err := w.place("east", "user", input); got != "made" || w.keptAfter(0) != 0 {
		t.Errorf("within the site: %q, %v", got, err)
	}
	if got, err := w.place("west", "user", input); got != "made" || w.keptAfter(0) != 1 || w.keptAfter(2*time.Hour) != 0 {
		t.Errorf("at another: %q, %v", got, err)
	}
	testenv.Write(t, w.folder("east", maker), "x", "changed")
	if _, err := w.place("north", "user", input); !errors.Is(err, adapters.ErrStaging) {
		t.Errorf("after a change: %v", err)
	}
}

func TestAnUploadIsKeptAndCountedWhileAnAgreementNeedsIt(t *testing.T) {
	w := newWorld(t)
	first, second := strings.Repeat("1", quota), strings.Repeat("2", quota)
	w.must(w.upload(first))
	w.setState(api.Observed, checksum(first))
	if kept := w.keptAfter(100 * 24 * time.Hour); kept != 1 {
		t.Fatalf("%d files are kept", kept)
	}
	if err := w.upload(second); agreement.CodeOf(err) != agreement.OverLimit {
		t.Errorf("past the quota: %v", err)
	}
	w.setState(api.Complete, checksum(first))
	w.must(w.upload(second))
	if kept := w.keptAfter(101 * 24 * time.Hour); kept != 0 {
		t.Errorf("%d files are kept that nothing needs", kept)
	}
}

func TestAResultWaitsToBeFetchedThoughItsDateHasLeftTheSeries(t *testing.T) {
	for _, fetched := range []bool{false, true} {
		w := newWorld(t)
		w.produce("result", false)
		file, _, err := w.Open(t.Context(), id, maker, "x")
		w.must(err)
		w.must(file.Close())
		w.tasks = nil
		want := 1
		if fetched {
			w.must(w.NoteFetched(id, maker, "x"))
			want = 0
		}
		if kept := w.keptAfter(2 * time.Hour); kept != want {
			t.Errorf("fetched is %v, and %d files are kept", fetched, kept)
		}
		kept := w.keptAfter(25 * time.Hour)
		if listed, _, err := w.List(id, "", 10); kept != 0 || len(listed) != want || err != nil {
			t.Errorf("after its time, %d files are kept, and the list is %v, %v", kept, listed, err)
		}
	}
}

func TestAnOutputThatIsChangedOnItsWayIsSentAgain(t *testing.T) {
	w := newWorld(t)
	w.produce("made", true)
	w.garble.Store(true)
	if _, _, err := w.Open(t.Context(), id, maker, "x"); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("the changed file: %v", err)
	}
	file, _, err := w.Open(t.Context(), id, maker, "x")
	w.must(errors.Join(err, file.Close()))
	w.garble.Store(true)
	if got, err := w.place("west", "user", agreement.InputFile{Producer: maker}); got != "made" || w.garble.Load() {
		t.Errorf("at the next site: %q, %v", got, err)
	}
}

func TestADroppedDateLosesItsInputsAndKeepsItsResult(t *testing.T) {
	w := newWorld(t)
	w.must(w.upload("given"))
	const taker = "taker@2031-03-03"
	_, err := w.place("east", taker, agreement.InputFile{SHA256: checksum("given")})
	w.must(err)
	w.produce("result", false)
	w.tasks = nil
	var b store.Batch
	w.Discard(&b, files.Leftover{Agreement: id, Place: files.Place{Site: "east"}, Tasks: []string{maker, taker}, Dropped: time.Now().Unix()})
	w.must(w.store.Submit(&b)())
	for _, away := range []bool{true, false} {
		w.away.Store(away)
		err := w.SweepSites(t.Context())
		_, missing := os.Stat(w.folder("east", taker))
		if (err != nil) != away || (missing == nil) != away {
			t.Errorf("away is %v: the sweep gave %v, and the folder %v", away, err, missing)
		}
	}
	w.keptAfter(1000 * time.Hour)
	file, _, err := w.Open(t.Context(), id, maker, "x")
	w.must(err)
	w.must(file.Close())
	w.away.Store(true)
	w.must(w.SweepSites(t.Context())) // which has nothing more to ask
}

func TestLargeTransfersDoNotHoldUpASmallOne(t *testing.T) {
	w := newWorldWithQuota(t, 1e9)
	var needs []files.Need
	add := func(text string) files.Need {
		w.must(w.upload(text))
		input := agreement.InputFile{Path: "x", SHA256: checksum(text)}
		task := &workflow.Task{Name: input.SHA256, Program: &agreement.Program{Inputs: []agreement.InputFile{input}}}
		needs = append(needs, files.Need{Agreement: id, Owner: owner, Place: files.Place{Site: "east"}, Task: task})
		return needs[len(needs)-1]
	}
	const streams = 4 // all that a site is given for large files
	for i := range streams + 1 {
		add(fmt.Sprint(i, strings.Repeat("x", stallAt)))
	}
	w.Stage(id, needs, func(string) {})
	testenv.Eventually(t, "the large files are on their way", func() bool { return w.stalled.Load() == streams })
	small := add("small")
	w.Stage(id, needs, func(string) {})
	testenv.Eventually(t, "the small file is in place", func() bool { return w.State(small).Placed })
}
