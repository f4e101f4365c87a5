package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// The keys in Redis. A table is a hash of its values and a sorted set of its keys.
const (
	valuesPrefix  = "parley:values:"
	keysPrefix    = "parley:keys:"
	tablesKey     = "parley:tables"
	leaseKey      = "parley:lease"   // a hash, which expires
	lineageKey    = "parley:lineage" // a hash: the store's id, and its last epoch
	voucherPrefix = "parley:voucher:"
	noticePrefix  = "parley:notice:"
)

// callTime bounds a call that may carry a whole batch or page.
const callTime = 30 * time.Second

func init() { logging.Disable() } // every error that it would print is also returned

// Redis is one process's way to a store that several share. Any of them may
// read it, and the one that holds the lease may write.
type Redis struct {
	redisReader
	address RedisAddress
	holder  string       // names this process in the lease
	storeID atomic.Value // a string: the id under which it last saw a writer at work
}

// RedisAddress is where a Redis is, or the Sentinels that know.
type RedisAddress struct {
	shown    string // without secrets
	sentinel bool
	// managed is the admin's word that the settings which Redis hides are safe.
	// minReplicas then stands for the setting min-replicas-to-write.
	managed     bool
	minReplicas int
	connect     func() *redis.Client
}

func (a RedisAddress) String() string { return a.shown }

// ParseRedisAddress reads a URL such as redis://host:6379/0. With the parameter
// master_name, the host and each parameter addr are Sentinels.
func ParseRedisAddress(text string) (RedisAddress, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" {
		// The parser's own error would show the password.
		return RedisAddress{}, errors.New("it must be a URL such as redis://:PASSWORD@host:6379/0, with any signs in the password percent-encoded")
	}
	a := RedisAddress{shown: u.Scheme + "://" + u.Host + u.Path, sentinel: u.Query().Has("master_name")}
	if err := a.takeOwnParameters(u); err != nil {
		return a, err
	}
	text = u.String()
	// A call is never repeated: after a lost reply, that would apply a write twice.
	if a.sentinel {
		o, err := redis.ParseFailoverURL(text)
		if err != nil {
			return a, err
		}
		o.MaxRetries = -1
		o.DialerRetries = 1
		o.ContextTimeoutEnabled = true
		o.ReadTimeout = callTime
		o.WriteTimeout = callTime
		a.connect = func() *redis.Client { return redis.NewFailoverClient(new(*o)) }
		return a, nil
	}
	o, err := redis.ParseURL(text)
	if err != nil {
		return a, err
	}
	o.MaxRetries = -1
	o.DialerRetries = 1
	o.ContextTimeoutEnabled = true
	o.ReadTimeout = callTime
	o.WriteTimeout = callTime
	a.connect = func() *redis.Client { return redis.NewClient(new(*o)) }
	return a, nil
}

// takeOwnParameters reads the parameters that are Parley's, and removes them from u.
func (a *RedisAddress) takeOwnParameters(u *url.URL) (err error) {
	query := u.Query()
	a.managed, err = strconv.ParseBool(cmp.Or(query.Get("managed"), "false"))
	if err != nil {
		return errors.New("managed must be true or false")
	}
	a.minReplicas, err = strconv.Atoi(cmp.Or(query.Get("min_replicas"), "0"))
	if err != nil || a.minReplicas < 0 {
		return errors.New("min_replicas must be a whole number")
	}
	if query.Has("min_replicas") && !a.managed {
		return errors.New("min_replicas goes with managed=true; otherwise set min-replicas-to-write in redis.conf")
	}
	query.Del("managed")
	query.Del("min_replicas")
	u.RawQuery = query.Encode()
	return nil
}

// OpenRedis connects to a Redis, and refuses one that could lose what it has
// acknowledged, or whose records are too new.
func OpenRedis(ctx context.Context, address RedisAddress) (*Redis, error) {
	r := &Redis{redisReader: redisReader{address.connect()}, address: address, holder: rand.Text()}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := inspect(ctx, r.client, address)
	if err == nil {
		err = checkFormat(r)
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, errors.Join(fmt.Errorf("open %s: %w", address, err), r.Close())
	}
	return r, nil
}

// Close ends the connection. It leaves a Tenure alone.
func (r *Redis) Close() error { return r.client.Close() }

// Vouch shows the writer, for a minute, that whoever names this digest has access to the store.
func (r *Redis) Vouch(ctx context.Context, digest string) error {
	return r.client.Set(ctx, voucherPrefix+digest, "", time.Minute).Err()
}

// Vouched reports whether Vouch was called with a digest.
func (r *Redis) Vouched(ctx context.Context, digest string) (bool, error) {
	n, err := r.client.Exists(ctx, voucherPrefix+digest).Result()
	return n == 1, err
}

// Post leaves a notice for the other processes, for some time or, with zero, for good. It
// needs no lease, and a backup does not have it.
func (r *Redis) Post(ctx context.Context, key string, notice []byte, keep time.Duration) error {
	return r.client.Set(ctx, noticePrefix+key, notice, keep).Err()
}

// Notice returns what was posted under a key, or nil.
func (r *Redis) Notice(ctx context.Context, key string) ([]byte, error) {
	notice, err := r.client.Get(ctx, noticePrefix+key).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	return notice, err
}

type redisReader struct{ client *redis.Client }

// Get implements Reader.
func (r redisReader) Get(table, key string) ([]byte, error) {
	value, err := r.client.HGet(context.Background(), valuesPrefix+table, key).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, ErrNotFound
	}
	return value, err
}

// scanScript returns keys and values in turn, as they stand at one moment.
var scanScript = redis.NewScript(`
local found = {}
for i, key in ipairs(redis.call('ZRANGEBYLEX', KEYS[1], ARGV[1], ARGV[2], 'LIMIT', 0, ARGV[3])) do
	found[2*i-1], found[2*i] = key, redis.call('HGET', KEYS[2], key)
end
return found`)

// Scan implements Reader.
func (r redisReader) Scan(table string, within Range) ([]Entry, error) {
	from := "[" + within.Prefix
	limit := within.Limit
	if within.After >= within.Prefix {
		from = "(" + within.After
	}
	if limit == 0 {
		limit = -1
	}
	found, err := scanScript.Run(context.Background(), r.client, []string{keysPrefix + table, valuesPrefix + table}, from, endOf(within.Prefix), limit).StringSlice()
	entries := make([]Entry, len(found)/2)
	for i := range entries {
		entries[i] = Entry{found[2*i], []byte(found[2*i+1])}
	}
	return entries, err
}

// endOf returns the bound, as ZRANGEBYLEX takes it, of the keys with a prefix.
func endOf(prefix string) string {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] < 0xff {
			return "(" + prefix[:i] + string([]byte{prefix[i] + 1})
		}
	}
	return "+"
}

// Tables implements Source.
func (r redisReader) Tables() ([]string, error) {
	return r.client.SMembers(context.Background(), tablesKey).Result()
}
