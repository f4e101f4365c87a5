package workspace

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/egress"
)

// Workspace is the folders of one run: ROOT/AGREEMENT is shared by the
// agreement's tasks at the site, and has a folder for each.
type Workspace struct {
	Account
	Run  *adapters.Run
	Root string
	Web  *http.Client `json:"-"` // for staging; it enforces the allow-list
	// LoginUmask gives the program the umask of its user's login shell. Otherwise only its account can read what it writes.
	LoginUmask bool
	// Umask, if set, is that of the login shell, which then need not be asked.
	Umask *int `json:",omitzero"`
	// Slurm is set if the run is a job of Slurm's. Elsewhere a job script is run as a plain script.
	Slurm bool
	// Rclone is set if the site's admin lets rclone be run for its users.
	Rclone bool
}

// Parley's own folders, from an agreement's shared one.
const (
	recordsFolder = ".parley"
	inboxFolder   = recordsFolder + "/inbox"
	copiesFolder  = recordsFolder + "/copies"
	pilotsFolder  = recordsFolder + "/pilots"
)

func (w Workspace) shared() string { return filepath.Join(w.Root, w.Run.Agreement) }

// own returns the task's folder. Escaping keeps any name inside the shared one.
func (w Workspace) own() string {
	name := url.PathEscape(w.Run.Task)
	if name[0] == '.' || len(name) > 200 {
		name = fmt.Sprintf("task-%x", sha256.Sum256([]byte(name)))[:21]
	}
	return filepath.Join(w.shared(), name+".task")
}

// records returns the folder whose existence says that the run has begun.
func (w Workspace) records() string { return filepath.Join(w.shared(), recordsFolder, w.Run.Key) }

// BegunFile returns a file that the script makes once it has its folders, before any of the client's work.
func (w Workspace) BegunFile() string { return filepath.Join(w.records(), "output") }

// mark returns a file whose existence says that an attempt has made a transfer.
func (w Workspace) mark(transfer int, to string) string {
	return filepath.Join(w.shared(), recordsFolder, fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, w.Run.Task, "/", transfer, to))))
}

func (w Workspace) directory() string { return within(w.own(), w.Run.Program.Directory) }

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// shell runs a script as the account.
func (w Workspace) shell(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", script)
	w.Become(cmd)
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	cmd.Stderr = &complaints
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w: %.200s", err, strings.TrimSpace(complaints.String()))
	}
	return nil
}

// MakeRoot makes the account's folder for runs, or says why the account cannot have it.
func (w Workspace) MakeRoot(ctx context.Context) error {
	if err := w.shell(ctx, fmt.Sprintf("umask 077; %s && [ -O %s ]", ensure(w.Root), quote(w.Root)), nil, nil); err != nil {
		return fmt.Errorf("%s cannot have the folder %s: %w", w.Name, w.Root, err)
	}
	return nil
}

// Remove deletes the agreement's shared folder, with any in it that a program made read-only.
func (w Workspace) Remove(ctx context.Context) error {
	if _, err := os.Lstat(w.shared()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return w.shell(ctx, fmt.Sprintf(`rm -rf %s 2>/dev/null || { find %[1]s -type d -exec chmod u+rwx {} \; ; rm -rf %[1]s; }`, quote(w.shared())), nil, nil)
}

// readTimeout bounds reading one of a run's records, which it may have made a pipe.
const readTimeout = 10 * time.Second

func (w Workspace) read(ctx context.Context, script string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var out bytes.Buffer
	err := w.shell(ctx, script, nil, &out)
	return out.Bytes(), err
}

// Log returns what the run has printed.
func (w Workspace) Log(ctx context.Context) ([]byte, error) {
	// The last two lead to the output files of a job script that is running.
	const script = `for file in %s %s %s %s; do [ ! -f "$file" ] || cat "$file"; done | head -c %d`
	return w.read(ctx, fmt.Sprintf(script, quote(w.PilotLog()), w.record("log"), w.record("stdout"), w.record("stderr"), adapters.MaxLog))
}

// Record is what a run's script has noted of it.
type Record struct {
	Begun bool
	// Ended is set once the script has noted the program's exit Code, which it did at EndedAt.
	Ended   bool
	Code    int
	EndedAt int64
	// Signalled is set if the script was told to stop while the program ran. A Code
	// of zero may then mean only that the program stopped cleanly.
	Signalled bool
	// Folder is where its job script runs, if it has one.
	Folder string
}

// Record reads a run's records.
func (w Workspace) Record(ctx context.Context) (Record, error) {
	const script = `[ -d %s ] || exit 0
cd %[1]s && echo begun || exit
[ ! -f exit ] || ending="$(date -r exit +%%s) $(head -c 9 exit)"
[ ! -f signalled ] || echo signalled
echo "$ending"
[ ! -f folder ] || head -c %d folder`
	out, err := w.read(ctx, fmt.Sprintf(script, quote(w.records()), adapters.MaxPath))
	if err != nil {
		return Record{}, err
	}
	text, begun := strings.CutPrefix(string(out), "begun\n")
	text, signalled := strings.CutPrefix(text, "signalled\n")
	ending, folder, _ := strings.Cut(text, "\n")
	record := Record{Begun: begun, Signalled: signalled, Folder: strings.ToValidUTF8(folder, "?")}
	_, unreadable := fmt.Sscan(ending, &record.EndedAt, &record.Code)
	record.Ended = unreadable == nil
	return record, nil
}

// Progress says how a run stands that its site no longer knows.
func (r Record) Progress() adapters.Progress {
	switch {
	case r.Ended:
		return adapters.Progress{Stage: adapters.Exited, Code: r.Code, Folder: r.Folder}
	case r.Begun:
		return adapters.Progress{Stage: adapters.Vanished, Folder: r.Folder}
	}
	return adapters.Progress{Stage: adapters.Absent}
}

// Outcome says from its records how a run stands that its site no longer knows.
func (w Workspace) Outcome(ctx context.Context) (adapters.Progress, error) {
	record, err := w.Record(ctx)
	return record.Progress(), err
}

// Fetch downloads the run's inputs that have an HTTP source, for its script to
// put in place. Its errors wrap adapters.ErrStaging.
func (w Workspace) Fetch(ctx context.Context) error {
	return w.eachWeb(ctx, func(t agreement.Transfer) string { return t.Source }, func(ctx context.Context, i int, t agreement.Transfer) error {
		return w.call(ctx, http.MethodGet, t.Source, nil, func(body io.Reader) error {
			return w.shell(ctx, w.prepare()+"cat >"+quote(w.download(i)), body, nil)
		})
	})
}

func (w Workspace) download(i int) string { return fmt.Sprint(w.records(), ".in", i) }

// Collect uploads the run's outputs that have an HTTP target. Its errors wrap
// adapters.ErrStaging.
func (w Workspace) Collect(ctx context.Context) error {
	return w.eachWeb(ctx, func(t agreement.Transfer) string { return t.Target }, func(ctx context.Context, i int, t agreement.Transfer) error {
		file, sent := quote(within(w.directory(), t.File)), quote(w.mark(i, t.Target))
		if t.Delete && w.shell(ctx, "[ -e "+sent+" ]", nil, nil) == nil {
			return nil // before a restart
		}
		size, err := w.read(ctx, "[ -f "+file+" ] && wc -c <"+file)
		if err != nil {
			return errors.New("the program did not make it")
		}
		content, into := io.Pipe()
		defer content.Close()
		go func() { into.CloseWithError(w.shell(ctx, "cat "+file, nil, into)) }()
		length, _ := strconv.ParseInt(strings.TrimSpace(string(size)), 10, 64)
		if err = w.call(ctx, http.MethodPut, t.Target, &upload{content, length}, func(io.Reader) error { return nil }); err != nil || !t.Delete {
			return err
		}
		return w.shell(ctx, ": >"+sent+" && rm -f "+file, nil, nil)
	})
}

// transferTimeout bounds one download or upload.
const transferTimeout = 30 * time.Minute

func (w Workspace) eachWeb(ctx context.Context, end func(agreement.Transfer) string, move func(context.Context, int, agreement.Transfer) error) error {
	for i, t := range w.Run.Program.Staging {
		if !IsWeb(end(t)) {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, transferTimeout)
		err := move(ctx, i, t)
		cancel()
		if err != nil {
			return fmt.Errorf("%w: %s: %w", adapters.ErrStaging, t.File, err)
		}
	}
	return nil
}

// upload is a body of known length, which many servers insist on.
type upload struct {
	io.Reader
	length int64
}

func (w Workspace) call(ctx context.Context, method, address string, body *upload, consume func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return err
	}
	if body != nil && body.length > 0 {
		request.Body, request.ContentLength = io.NopCloser(body), body.length
	}
	response, err := w.Web.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return egress.Explain(failure.Err) // the address may hold a secret, and an application's clients read this
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the server answered %s", response.Status)
	}
	return consume(response.Body)
}

// IsWeb reports whether a staging address is reached by HTTP.
func IsWeb(uri string) bool {
	return strings.HasPrefix(uri, "http://") || strings.HasPrefix(uri, "https://")
}

// FilePath returns the path in a staging address that names a file: a file: URI,
// or a path from the agreement's shared folder.
func FilePath(uri string) (string, error) {
	u, err := url.Parse(uri)
	switch {
	case err == nil && u.Scheme == "file" && (u.Host == "" || u.Host == "localhost") && u.Path != "":
		return u.Path, nil
	case err == nil && u.Scheme == "" && u.Host == "" || err != nil && !strings.Contains(uri, ":"):
		return uri, nil
	}
	return "", fmt.Errorf("%.100q is not a path, a file: URI or an HTTP address", uri)
}
