package cli

import (
	"os"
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
	file, isFile := c.err.(*os.File)
	return progress{progressbar.NewOptions64(max(1, bytes),
		progressbar.OptionSetVisibility(isFile && term.IsTerminal(int(file.Fd()))),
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
