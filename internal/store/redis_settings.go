package store

import (
	"cmp"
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
func inspect(ctx context.Context, client *redis.Client, address RedisAddress) (replicas int, err error) {
	info := client.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return 0, err
	}
	if info.Item("Replication", "role") != "master" {
		return 0, errors.New("it is not a Redis master: name the master or, with ?master_name=, its Sentinels")
	}
	connected, _ := strconv.Atoi(info.Item("Replication", "connected_slaves"))
	if address.sentinel {
		connected = max(connected, 1)
	}
	majority := (connected + 1) / 2

	settings, err := client.ConfigGet(ctx, "*").Result()
	if _, refused := errors.AsType[redis.Error](err); err != nil && !refused {
		return 0, err
	}
	switch _, shown := settings["appendfsync"]; {
	case shown:
		replicas, err = checkSettings(settings, majority)
		return max(replicas, address.minReplicas), err
	case address.managed:
		return address.minReplicas, checkManaged(info, address.minReplicas, majority)
	}
	return 0, fmt.Errorf("cannot see whether it keeps what it acknowledges (%.100v): allow CONFIG GET or, "+
		"if its provider promises that, add ?managed=true to the URL", cmp.Or(err, errors.New("it hides appendfsync")))
}

func checkSettings(settings map[string]string, majority int) (replicas int, err error) {
	var changes []string
	for _, s := range safeSettings {
		name := s[0]
		safe := s[1]
		if settings[name] != safe {
			changes = append(changes, fmt.Sprintf("%q (it is %s)", name+" "+safe, settings[name]))
		}
	}
	// The count comes from a setting, since a master that is cut off sees no replicas to wait for.
	replicas, _ = strconv.Atoi(settings[minReplicas])
	if replicas < majority {
		changes = append(changes, fmt.Sprintf(`"%s %d" (it is %d)`, minReplicas, majority, replicas))
	}
	if len(changes) > 0 {
		return 0, fmt.Errorf("this Redis could lose acknowledged writes: in redis.conf, set %s", strings.Join(changes, ", "))
	}
	return replicas, nil
}

// checkManaged checks all that INFO shows of a Redis that hides its settings.
func checkManaged(info *redis.InfoCmd, replicas, majority int) error {
	var changes []string
	if info.Item("Memory", "maxmemory_policy") != "noeviction" {
		changes = append(changes, "set its eviction policy to noeviction")
	}
	if info.Item("Cluster", "cluster_enabled") == "1" {
		changes = append(changes, "turn its cluster mode off")
	}
	if replicas < majority {
		changes = append(changes, fmt.Sprintf("add min_replicas=%d to the URL", majority))
	} else if replicas == 0 && info.Item("Persistence", "aof_enabled") != "1" {
		changes = append(changes, "turn its append-only file on, or give it replicas")
	}
	if len(changes) > 0 {
		return fmt.Errorf("this Redis could lose acknowledged writes: %s", strings.Join(changes, "; "))
	}
	return nil
}
