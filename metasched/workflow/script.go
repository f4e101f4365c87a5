package workflow

import (
	"bytes"
	"path"

	"parley.example/parley/agreement"
)

// MaxScript is the most bytes that a job script may have.
const MaxScript = 1 << 20

// readScript checks a task's job script, if it has one, and adds what the script needs to the task's demand.
func (t *Task) readScript() error {
	if t.Program == nil || t.Program.Script == nil {
		return nil
	}
	s := t.Program.Script
	switch {
	case len(s.Text) > MaxScript:
		return agreement.TooLarge.In(t.Place(), "its script is larger than %d MiB", MaxScript>>20)
	case !bytes.HasPrefix(s.Text, []byte("#!")):
		return agreement.Invalid.In(t.Place(), "its script must start with #!")
	case bytes.Contains(s.Text, []byte{0}):
		return agreement.Invalid.In(t.Place(), "its script has a zero byte, so it is not text")
	case s.Folder != "" && !path.IsAbs(s.Folder):
		return agreement.Invalid.In(t.Place(), "its script's folder, %.60q, is not an absolute path", s.Folder)
	case max(s.Ranks, s.RanksPerNode, s.CoresPerRank) > MaxCount:
		return agreement.Invalid.In(t.Place(), "its script may have at most %d ranks, or cores for each", MaxCount)
	case s.Signal != nil && !s.Signal.Valid():
		return agreement.Invalid.In(t.Place(), "its script's signal, %.20q, is not one that a program can catch, or comes more than 65535 s before the end", s.Signal.Name)
	}
	for _, option := range s.Options {
		if !agreement.PassedOn(option) {
			return agreement.UnknownTerm.In(t.Place(), "Parley cannot pass %.60q on to sbatch", option)
		}
	}
	t.Demand.Partition = s.Partition
	return nil
}

// Signal returns the warning that the task's script asks for, or nil.
func (t *Task) Signal() *agreement.Signal {
	if t.Program == nil || t.Program.Script == nil {
		return nil
	}
	return t.Program.Script.Signal
}
