package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// MemoryLimit returns the lowest limit, in bytes, of this process's control group and
// those above it. It returns math.MaxInt64 if there is none.
func MemoryLimit() int64 {
	groups, _ := os.ReadFile("/proc/self/cgroup") // other systems have none
	return memoryLimit("/sys/fs/cgroup", string(groups))
}

func memoryLimit(mount, groups string) int64 {
	limit := int64(math.MaxInt64)
	for line := range strings.Lines(groups) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		switch controller, path := fields[1], fields[2]; controller {
		case "":
			limit = min(limit, lowest(mount, path, "memory.max"))
		case "memory":
			limit = min(limit, lowest(filepath.Join(mount, controller), path, "memory.limit_in_bytes"))
		}
	}
	return limit
}

// lowest returns the least number that a file holds in a group or one above it.
func lowest(root, path, file string) int64 {
	least := int64(math.MaxInt64)
	for path = filepath.Join("/", path); ; path = filepath.Dir(path) {
		text, _ := os.ReadFile(filepath.Join(root, path, file)) // a container sees only its own group, as the root
		if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			least = min(least, n)
		}
		if path == "/" {
			return least
		}
	}
}
