package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// leaseTime is how long a silent writer keeps the others waiting.
	leaseTime = 2 * time.Second
	renewal   = leaseTime / 8
	// inspection is how often a writer looks at Redis's settings again.
	inspection = 5 * time.Second
)

// trustedUntil returns how long a writer counts on a lease that it asked for at some
// time. The rest of the term is for clocks that differ in rate.
func trustedUntil(asked time.Time, term time.Duration) *time.Time {
	return new(asked.Add(term * 9 / 10))
}

// ErrDeposed reports that a writer's lease has ended.
var ErrDeposed = errors.New("this replica has lost the writer's lease")

// Writer is who holds the lease.
type Writer struct {
	Holder  string `redis:"holder"` // empty if nobody does
	URL     string `redis:"url"`
	StoreID string `redis:"id"`
	Ours    bool
}

// Writer returns who holds the lease.
func (r *Redis) Writer(ctx context.Context) (w Writer, err error) {
	err = r.client.HGetAll(ctx, leaseKey).Scan(&w)
	w.Ours = w.Holder == r.holder
	if w.StoreID != "" {
		r.storeID.Store(w.StoreID)
	}
	return w, err
}

// An epoch is never less than the time in milliseconds, so that epochs go on
// rising even if Redis has lost the last ones.
const acquireScript = `
local holder = redis.call('HGET', KEYS[1], 'holder')
if holder and holder ~= ARGV[1] then return false end
local id = redis.call('HGET', KEYS[2], 'id') or ARGV[4]
if ARGV[5] ~= '' and ARGV[5] ~= id then
	return redis.error_reply('LOST it no longer has the store that this process knew: restore a backup, and restart the replicas')
end
local now = redis.call('TIME')
local epoch = string.format('%.0f', math.max((redis.call('HGET', KEYS[2], 'epoch') or 0) + 1, now[1]*1000 + math.floor(now[2]/1000)))
redis.call('HSET', KEYS[2], 'epoch', epoch, 'id', id)
redis.call('HSET', KEYS[1], 'holder', ARGV[1], 'epoch', epoch, 'id', id, 'url', ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return {id, epoch}`

// Acquire makes this process the writer under a new epoch, or returns ErrInUse.
// The others find it at url. The lease is kept until the Tenure fails or is closed.
func (r *Redis) Acquire(ctx context.Context, url string) (*Tenure, error) {
	t := &Tenure{reader: redisReader{r.address.connect()}, holder: r.holder, address: r.address}
	t.term.Store(int64(leaseTime))
	t.queue = newQueue(t.write)
	context.AfterFunc(t.sound, func() { _ = t.reader.client.Close() }) // which ends the calls that hang
	known, _ := r.storeID.Load().(string)                              // so that an emptied Redis is not served as a new store
	err := t.begin(ctx, url, known)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", r.address, err), t.Close())
	}
	r.storeID.Store(t.StoreID)
	go t.keep()
	if err := stamp(t); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", r.address, err), t.Close())
	}
	return t, nil
}

func (t *Tenure) begin(ctx context.Context, url, knownID string) error {
	ctx, cancel := context.WithTimeout(ctx, leaseTime)
	defer cancel()
	if err := t.inspect(ctx); err != nil {
		return err
	}
	asked := time.Now()
	granted, err := t.run(ctx, acquireScript, t.holder, url, leaseTime.Milliseconds(), rand.Text(), knownID).StringSlice()
	if errors.Is(err, redis.Nil) {
		return ErrInUse
	}
	if err != nil {
		return err
	}
	t.trusted.Store(trustedUntil(asked, leaseTime))
	t.StoreID = granted[0]
	_, err = fmt.Sscan(granted[1], &t.Epoch)
	return err
}

func (t *Tenure) inspect(ctx context.Context) error {
	replicas, err := inspect(ctx, t.reader.client, t.address)
	if err != nil {
		return err
	}
	t.replicas.Store(int64(replicas))
	return nil
}

// keep renews the lease until the tenure ends.
func (t *Tenure) keep() {
	for inspected := time.Now(); ; {
		select {
		case <-time.After(renewal):
		case <-t.Failed():
			return
		}
		err := t.renew()
		if err == nil && time.Since(inspected) > inspection {
			inspected = time.Now()
			err = t.inspectAgain()
		}
		if err != nil {
			_ = t.fail(fmt.Errorf("renew the lease: %w", err))
			return
		}
	}
}

// inspectAgain gives up when the lease does. No large write starts meanwhile, which would outlast that.
func (t *Tenure) inspectAgain() error {
	t.renewing.Lock()
	defer t.renewing.Unlock()
	ctx, cancel := context.WithDeadline(t.sound, *t.trusted.Load())
	defer cancel()
	return t.inspect(ctx)
}

// renew makes the lease last for its term from now, which may shorten it.
func (t *Tenure) renew() error {
	t.renewing.Lock()
	defer t.renewing.Unlock()
	term := time.Duration(t.term.Load())
	until := trustedUntil(time.Now(), term)
	if until.Before(*t.trusted.Load()) {
		t.trusted.Store(until)
	}
	ctx, cancel := context.WithDeadline(t.sound, *t.trusted.Load())
	defer cancel()
	if err := t.fenced(ctx, command{"PEXPIRE", leaseKey, term.Milliseconds()}); err != nil {
		return err
	}
	t.trusted.Store(until)
	return nil
}

// Held returns an error if the lease may have passed to another. It asks only the clock.
func (t *Tenure) Held() error {
	if time.Now().After(*t.trusted.Load()) {
		return t.fail(ErrDeposed)
	}
	return t.failure()
}

// Verify is Held, but asks Redis too: a machine that was suspended has a clock that stood still.
func (t *Tenure) Verify() error {
	if err := t.fenced(t.sound); err != nil {
		return t.fail(err)
	}
	return t.Held()
}

// Resign frees the lease at once, if this process has it. Its Tenure must be closed.
func (r *Redis) Resign(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaseTime)
	defer cancel()
	return r.client.Eval(ctx, `return redis.call('HGET', KEYS[1], 'holder') == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`, []string{leaseKey}, r.holder).Err()
}

// AtRest calls read, and returns ErrInUse if the store had a writer at any time meanwhile.
func (r *Redis) AtRest(ctx context.Context, read func() error) error {
	epoch := func() (string, error) {
		all, err := r.client.HGetAll(ctx, lineageKey).Result()
		return all["epoch"], err
	}
	before, err := epoch()
	if err != nil {
		return err
	}
	w, err := r.Writer(ctx)
	if err != nil {
		return err
	}
	if w.Holder != "" {
		return ErrInUse
	}
	if err := read(); err != nil {
		return err
	}
	after, err := epoch()
	if err == nil && after != before {
		return ErrInUse
	}
	return err
}
