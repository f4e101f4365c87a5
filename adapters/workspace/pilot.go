package workspace

import (
	"os"
	"path/filepath"
)

// PilotsFolder returns the folder that has one for each of the agreement's pilot jobs.
func (w Workspace) PilotsFolder() string { return filepath.Join(w.shared(), pilotsFolder) }

// RootOfPilot returns the Root below which one pilot's folder lies.
func RootOfPilot(folder string) string { return filepath.Join(folder, "..", "..", "..", "..") }

// PilotLog returns the file for what a run prints, if a pilot starts it without its Script.
func (w Workspace) PilotLog() string { return w.records() + ".log" }

// TakeForPilot succeeds only once for a run, on whichever machine it is called. After that it returns fs.ErrExist.
func (w Workspace) TakeForPilot() error {
	return w.As(func() error {
		log, err := os.OpenFile(w.PilotLog(), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		return log.Close()
	})
}

// Quote makes any text one word to the shell.
func Quote(text string) string { return quote(text) }
