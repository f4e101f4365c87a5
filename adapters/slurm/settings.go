package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// firstWithGPUReservations is the first version that reserves some of a node's GPUs.
const firstWithGPUReservations = "23.11"

// settings is the controller's configuration, as "scontrol show config" prints it.
type settings map[string]string

func (c *Cluster) readSettings(ctx context.Context) (settings, error) {
	// The tools would wait a minute for the file to appear.
	if _, err := os.Stat(c.config.Conf); err != nil && c.config.Conf != "" {
		return nil, err
	}
	out, err := c.tools.Run(ctx, "scontrol", "show", "config")
	if err != nil {
		return nil, err
	}
	return parseSettings(out)
}

func parseSettings(out string) (settings, error) {
	s := settings{}
	for line := range strings.Lines(out) {
		key, value, _ := strings.Cut(line, "=")
		key = strings.TrimSpace(key)
		if _, seen := s[key]; !seen { // the plugins' own settings follow, and may use the same keys
			s[key] = optional(strings.TrimSpace(value))
		}
	}
	if s.boot() == 0 {
		return nil, errors.New("scontrol show config printed no BOOT_TIME")
	}
	return s, nil
}

// number reads a value such as "60 sec".
func (s settings) number(key string) int64 {
	digits, _, _ := strings.Cut(s[key], " ")
	return optionalNumber(digits)
}

func (s settings) boot() int64 { return s.number("BOOT_TIME") }

// cluster returns what tells this controller from others.
func (s settings) cluster() string {
	if s["ClusterName"] == "" {
		return ""
	}
	return fmt.Sprintf("slurm %s at %s:%s", s["ClusterName"], s["SlurmctldHost[0]"], s["SlurmctldPort"])
}

func (s settings) hasDatabase() bool {
	return strings.HasSuffix(s["AccountingStorageType"], "slurmdbd")
}

// enforces reports whether a word is in AccountingStorageEnforce.
func (s settings) enforces(what string) bool {
	return slices.Contains(list(s["AccountingStorageEnforce"]), what)
}

// reservesGPUs reports whether a reservation can have some of a node's GPUs.
func (s settings) reservesGPUs(h hardware) bool {
	tracked := list(s["AccountingStorageTRES"])
	untracked := func(name string) bool { return !slices.Contains(tracked, name) }
	return s["SLURM_VERSION"] >= firstWithGPUReservations && s.hasDatabase() &&
		len(h.gpus) > 0 && h.oneGPUType() && !slices.ContainsFunc(h.gpuTRES(), untracked)
}

// oneTaskPerCore reports whether a job gets a whole core for each of its tasks.
func (s settings) oneTaskPerCore() bool {
	return strings.Contains(s["SelectTypeParameters"], "ONE_TASK_PER_CORE")
}
