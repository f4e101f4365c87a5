package slurm_test

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/slurm"
	"parley.example/parley/internal/testenv"
)

// replay returns a cluster whose tools print what those of Slurm 26.05.3 did. Of its
// configuration, the sample has only the lines that Parley reads.
func replay(t *testing.T, partition string) *slurm.Cluster {
	t.Helper()
	const tool = `#!/bin/sh
cd %q
case "${0##*/} $*" in
sinfo*) cat nodes ;;
squeue*) cat queue ;;
*"show config") cat config ;;
*"show partition") cat partitions ;;
*"show reservation") cat reservations ;;
*"show node") ;;
"scontrol create"*) echo "Error creating the reservation: Unspecified error" >&2; exit 1 ;;
*) exit 1 ;;
esac
`
	bin := t.TempDir()
	for _, name := range []string{"scontrol", "sinfo", "squeue"} {
		script := fmt.Sprintf(tool, testenv.Root("adapters", "slurm", "testdata", "26.05"))
		if err := os.Chmod(testenv.Write(t, bin, name, script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	site, err := slurm.New(slurm.Config{Bin: bin, Partition: partition, Zone: "UTC"})
	if err != nil {
		t.Fatal(err)
	}
	return site
}

func TestSamplesOfSlurm2605(t *testing.T) {
	expect := func(what string, got any, want string) {
		t.Helper()
		if text := fmt.Sprintf("%+v", got); text != want {
			t.Errorf("%s: got %s, want %s", what, text, want)
		}
	}
	s, err := replay(t, "main").Survey(t.Context())
	if err != nil || len(s.Nodes) != 4 || len(s.Reservations) != 2 || len(s.Running) != 2 || len(s.Queued) != 1 {
		t.Fatalf("got %+v, %v", s, err)
	}
	expect("a node's GPUs", s.Nodes[0].Resources, "map[gpus:2 gpus:a100:2]")
	expect("its cores can be reserved", s.Nodes[0].Parts.Cores, "true")
	ours, weekly := s.Reservations[0], s.Reservations[1]
	expect("our part of a node", []any{ours.Key, ours.Hosts, ours.Shared, ours.Cores}, "[parley-mbxrwmry [n1] true 2]")
	expect("a reservation whose comment has two lines", []any{weekly.Hosts, weekly.Repeat.Every}, "[[n3 n4] weekly]")
	expect("our job's reservation", s.Running[0].Reservation, ours.Key)
	expect("another job", []any{s.Running[1].Hosts, s.Running[1].Seconds}, "[[n3 n4] 1198]") // what is left, and the second at which it ends
	expect("the queued job", []any{s.Queued[0].Partition, s.Queued[0].Seconds}, "[whole 600]")

	// Only scontrol says that this partition is exclusive.
	whole := replay(t, "whole")
	s, err = whole.Survey(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	expect("an exclusive node's cores can be reserved", s.Nodes[0].Parts.Cores, "false")
	expect("the partition's limit", s.Partitions[0].Limits.Bounds[0].Rule, "MaxTime=00:30:00 of the partition whole")

	_, err = whole.Reserve(t.Context(), reservation("who", 2_000_000_000, 2_000_000_060, "n3"), adapters.User{Name: "nobody"})
	if !errors.Is(err, adapters.ErrDenied) {
		t.Errorf("a user whom Slurm does not take gave %v", err)
	}
}
