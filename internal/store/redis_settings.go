package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// safeSettings are those without which Redis may lose a write that it has acknowledged.
var safeSettings = [][2]string{
	{"appendonly", "yes"},
	{"appendfsync", "always"},
	{"no-appendfsync-on-rewrite", "no"},
	{"maxmemory-policy", "noeviction"},
	{"cluster-enabled", "no"},
}

const minReplicas = "min-replicas-to-write"

// inspect refuses an unsafe Redis, and returns how many of its replicas must have each write.
func inspect(ctx context.Context, client *redis.Client, sentinel bool) (replicas int, err error) {
	info := client.InfoMap(ctx, "replication")
	if err := info.Err(); err != nil {
		return 0, err
	} else if info.Item("Replication", "role") != "master" {
		return 0, errors.New("it is not a Redis master: name the master or, with ?master_name=, its Sentinels")
	}
	settings, err := client.ConfigGet(ctx, "*").Result()
	if err != nil {
		return 0, fmt.Errorf("cannot see whether it keeps what it acknowledges: allow CONFIG GET: %w", err)
	}
	var changes []string
	for _, s := range safeSettings {
		if name, safe := s[0], s[1]; settings[name] != safe {
			changes = append(changes, fmt.Sprintf("%q (it is %s)", name+" "+safe, settings[name]))
		}
	}
	// The count comes from a setting, since a master that is cut off sees no replicas to wait for.
	replicas, _ = strconv.Atoi(settings[minReplicas])
	connected, _ := strconv.Atoi(info.Item("Replication", "connected_slaves"))
	if sentinel {
		connected = max(connected, 1)
	}
	if majority := (connected + 1) / 2; replicas < majority {
		changes = append(changes, fmt.Sprintf(`"%s %d" (it is %d)`, minReplicas, majority, replicas))
	}
	if len(changes) > 0 {
		return 0, fmt.Errorf("this Redis could lose acknowledged writes: in redis.conf, set %s", strings.Join(changes, ", "))
	}
	return replicas, nil
}
