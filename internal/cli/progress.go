package cli

import (
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"parley.example/parley/agreement/client"
)

// transfersAtOnce hides the round trips of small files.
const transfersAtOnce = 4

// progress is one bar for several transfers. It is drawn only on a terminal.
type progress struct{ bar *progressbar.ProgressBar }

func (c *console) newProgress(what string, bytes int64) progress {
	return progress{progressbar.NewOptions64(max(1, bytes),
		progressbar.OptionSetVisibility(isTerminal(c.err)),
		progressbar.OptionSetWriter(c.err),
		progressbar.OptionSetDescription(what),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)}
}

// part returns the function through which one transfer moves the bar.
func (p progress) part() client.Progress {
	var shown atomic.Int64
	return func(bytes int64) {
		_ = p.bar.Add64(bytes - shown.Swap(bytes)) // a bar that cannot be drawn stops no transfer
	}
}

func (p progress) close() { _ = p.bar.Clear() }

// spin shows on a terminal that something is under way, once it has taken a second, until stop is called.
func (c *console) spin(what string) (stop func()) {
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		select {
		case <-stopped:
			return
		case <-time.After(time.Second):
		}
		spinner := progressbar.NewOptions(-1, progressbar.OptionSetWriter(c.err), progressbar.OptionSetDescription(what),
			progressbar.OptionSetVisibility(isTerminal(c.err)), progressbar.OptionClearOnFinish())
		<-stopped
		_ = spinner.Finish() // a spinner that cannot be drawn stops nothing
	})
	return func() {
		close(stopped)
		drawing.Wait()
	}
}

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}
