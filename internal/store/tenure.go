package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.etcd.io/bbolt"
)

// Tenure is a Store in Redis, for as long as its writer holds the lease. Any
// error from Redis ends it.
type Tenure struct {
	*queue
	// StoreID tells this store from all others, restored copies included. Each of
	// its tenures has a higher Epoch than the last.
	StoreID string
	Epoch   uint64

	reader   redisReader
	holder   string
	address  RedisAddress
	replicas atomic.Int64              // how many of Redis's must have each write
	trusted  atomic.Pointer[time.Time] // until when the lease is surely ours
	term     atomic.Int64              // the lease's length, as a time.Duration; longer during a large write
	renewing sync.Mutex
}

// command is a Redis command and its arguments.
type command = []any

// maxArguments keeps a command within what Lua can unpack.
const maxArguments = 4000

// fencedScript runs commands, each given after its length, if the lease is the
// caller's. A script that fails keeps its earlier writes, so the check comes first.
const fencedScript = `
local lease = redis.call('HMGET', KEYS[1], 'holder', 'epoch')
if lease[1] ~= ARGV[1] or lease[2] ~= ARGV[2] then return false end
local i = 3
while i <= #ARGV do
	local last = i + ARGV[i]
	redis.call(unpack(ARGV, i+1, last))
	i = last + 1
end
return 1`

func (t *Tenure) fenced(ctx context.Context, commands ...command) error {
	args := command{t.holder, t.Epoch}
	for _, c := range commands {
		args = append(append(args, len(c)), c...)
	}
	err := t.run(ctx, fencedScript, args...).Err()
	if errors.Is(err, redis.Nil) {
		return ErrDeposed
	}
	return err
}

// run runs a script, and waits until Redis's replicas have what it wrote.
func (t *Tenure) run(ctx context.Context, script string, args ...any) *redis.Cmd {
	pipe := t.reader.client.Pipeline() // WAIT covers only its own connection
	result := pipe.Eval(ctx, script, []string{leaseKey, lineageKey}, args...)
	if err := t.replicate(ctx, pipe); err != nil {
		result.SetErr(err)
	}
	return result
}

// replicate sends a pipeline, and waits until Redis's replicas have all that its connection wrote.
func (t *Tenure) replicate(ctx context.Context, pipe redis.Pipeliner) error {
	wanted := t.replicas.Load()
	reached := redis.NewIntCmd(ctx, "WAIT", wanted, time.Duration(t.term.Load()).Milliseconds()*3/4)
	if wanted > 0 {
		_ = pipe.Process(ctx, reached) // which only queues it
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	if reached.Val() < wanted {
		return fmt.Errorf("a write reached %d of Redis's replicas, and needs %d", reached.Val(), wanted)
	}
	return nil
}

// Redis does nothing else during a write, and so renews no lease. These say how long a
// slow Redis may take, and from what length on a write is large.
const (
	timePerWrite = 50 * time.Microsecond
	timePerByte  = 100 * time.Nanosecond
	largeWrite   = leaseTime / 8
)

// writeLarge lengthens the lease by the time that a write may take. It sends a transaction,
// since a script is several times slower, and has Redis refuse all other calls after 5 s.
func (t *Tenure) writeLarge(commands []command, allowance time.Duration) error {
	t.term.Store(int64(min(leaseTime+allowance, callTime)))
	defer t.term.Store(int64(leaseTime))
	if err := t.renew(); err != nil {
		return err
	}
	ctx := t.sound
	// Whoever acquires the lease changes the lineage, and Redis then drops the transaction.
	err := t.reader.client.Watch(ctx, func(tx *redis.Tx) error {
		lease, err := tx.HGetAll(ctx, leaseKey).Result()
		if err != nil {
			return err
		}
		if lease["holder"] != t.holder || lease["epoch"] != strconv.FormatUint(t.Epoch, 10) {
			return ErrDeposed
		}
		transaction := tx.TxPipeline()
		for _, c := range commands {
			transaction.Do(ctx, c...)
		}
		if _, err := transaction.Exec(ctx); err != nil {
			return err
		}
		return t.replicate(ctx, tx.Pipeline())
	}, lineageKey)
	if errors.Is(err, redis.TxFailedErr) {
		return ErrDeposed
	}
	return err
}

func (t *Tenure) write(writes []write) error {
	var commands []command
	open := map[[2]string]int{} // by name and key: the command that has room
	add := func(name, key string, args ...any) {
		i, ok := open[[2]string{name, key}]
		if !ok || len(commands[i]) >= maxArguments {
			i = len(commands)
			commands = append(commands, command{name, key})
			open[[2]string{name, key}] = i
		}
		commands[i] = append(commands[i], args...)
	}
	var values, keys string
	var allowance time.Duration
	for i, w := range writes {
		allowance += timePerWrite + time.Duration(len(w.key)+len(w.value))*timePerByte
		if i == 0 || w.table != writes[i-1].table {
			values = valuesPrefix + w.table
			keys = keysPrefix + w.table
			add("SADD", tablesKey, w.table)
		}
		switch {
		case w.value == nil:
			add("HDEL", values, w.key)
			add("ZREM", keys, w.key)
		case w.key == "" || len(w.key) > bbolt.MaxKeySize: // so that any backup fits either store
			return fmt.Errorf("write to %s: a key of %d bytes", w.table, len(w.key))
		default:
			add("HSET", values, w.key, w.value)
			add("ZADD", keys, "0", w.key)
		}
	}
	if allowance > largeWrite {
		return t.writeLarge(commands, allowance)
	}
	return t.fenced(t.sound, commands...)
}

// Get implements Reader.
func (t *Tenure) Get(table, key string) ([]byte, error) {
	value, err := t.reader.Get(table, key)
	return value, t.vet(err)
}

// Scan implements Reader.
func (t *Tenure) Scan(table string, r Range) ([]Entry, error) {
	entries, err := t.reader.Scan(table, r)
	return entries, t.vet(err)
}

// Tables implements Source.
func (t *Tenure) Tables() ([]string, error) {
	names, err := t.reader.Tables()
	return names, t.vet(err)
}

// vet returns the outcome of a read, once all that it may have seen is durable and our own.
func (t *Tenure) vet(outcome error) error {
	if outcome != nil && !errors.Is(outcome, ErrNotFound) {
		return t.fail(outcome)
	}
	if g := t.landing.Load(); g != nil && t.replicas.Load() > 0 {
		<-g.done
	}
	if err := t.Held(); err != nil {
		return err
	}
	return outcome
}

// Close implements Store. The lease then runs out, unless the process acquires it again or resigns.
func (t *Tenure) Close() error {
	t.drain()
	t.spoil(errClosed)
	return nil
}
