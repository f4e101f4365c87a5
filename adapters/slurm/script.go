package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
)

// scriptOf returns a run's job script, or nil.
func scriptOf(r *adapters.Run) *agreement.Script {
	if r.Program == nil {
		return nil
	}
	return r.Program.Script
}

// namedPartition narrows a choice of partitions to the one that a run's script names, if that is among them.
func namedPartition(r *adapters.Run, partitions []partition) []partition {
	s := scriptOf(r)
	for _, p := range partitions {
		if s != nil && p.name == s.Partition {
			return []partition{p}
		}
	}
	return partitions
}

// scriptArgs asks for the ranks that a job script asks for, and passes on its other options.
func (q request) scriptArgs(s *agreement.Script) []string {
	args := q.rankArgs(s)
	for _, option := range s.Options {
		name, _, _ := strings.Cut(option, "=")
		// A reservation is open only to the account and the QOS that the site gives the client.
		fixed := name == "--account" && q.User.Account != "" || name == "--qos" && q.User.QOS != ""
		if agreement.PassedOn(option) && !fixed {
			args = append(args, option)
		}
	}
	return args
}

// rankArgs leaves unsaid what the script does, since its commands can tell. If the script states no size,
// or its task has been made smaller than that, it gets a rank for each core, as any program does.
func (q request) rankArgs(s *agreement.Script) []string {
	all, fewest := q.cores()
	nodes := int64(len(q.nodes))
	coresPerRank := max(1, s.CoresPerRank)
	ranks := cmp.Or(s.Ranks, nodes*max(1, s.RanksPerNode))
	tooSmall := ranks*coresPerRank > min(all, cmp.Or(q.Claim.Cores, all)) || s.RanksPerNode*coresPerRank > fewest
	exclusive := slices.Contains(s.Options, "--exclusive")
	silent := s.Ranks+s.RanksPerNode+s.CoresPerRank == 0 && !exclusive
	if silent || tooSmall && !slices.Contains(s.Options, "--overcommit") {
		return q.shapeArgs()
	}
	var args []string
	if s.Ranks > 0 {
		args = append(args, fmt.Sprint("--ntasks=", s.Ranks))
	}
	if s.RanksPerNode > 0 {
		args = append(args, fmt.Sprint("--ntasks-per-node=", s.RanksPerNode))
	}
	// Naming the CPUs of a task also overrides DefCpuPerGPU, which could ask for more than is reserved.
	// On whole nodes it would make srun start a rank on every CPU.
	if s.CoresPerRank > 0 || adapters.CountGPUs(q.Claim.Resources) > 0 && !exclusive {
		args = append(args, fmt.Sprint("--cpus-per-task=", coresPerRank))
	}
	return args
}

// warnings remembers which runs have had their signal.
type warnings struct {
	mu   sync.Mutex
	sent map[string]int64 // the deadline that it warned of, by the run's key
}

func (w *warnings) wasSent(r *adapters.Run) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	// An agent's deadlines move by a second or so, as it measures its clock again.
	const jitter = 2
	return w.sent[r.Key]+jitter >= r.Deadline
}

func (w *warnings) noteSent(r *adapters.Run, now int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	kept := map[string]int64{r.Key: r.Deadline}
	for key, deadline := range w.sent {
		if deadline >= now && key != r.Key {
			kept[key] = deadline
		}
	}
	w.sent = kept
}

// warn sends a running job its signal when that is due, once for each deadline. Slurm's own
// --signal comes up to a minute early, and does not come again once a job has been given more time.
// If Slurm refuses, the next poll asks again.
func (e Executor) warn(ctx context.Context, r *adapters.Run, j job) {
	now := time.Now().Unix()
	if r.Signal == nil || !r.Signal.Valid() || now < r.Deadline-r.Signal.Seconds || e.warnings.wasSent(r) {
		return
	}
	args := []string{"--signal=" + r.Signal.Name, j.id}
	if r.Signal.Shell {
		args = slices.Insert(args, 0, "--batch")
	}
	if _, err := e.tools.Run(ctx, "scancel", args...); err == nil {
		e.warnings.noteSent(r, now)
	}
}
