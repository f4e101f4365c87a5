// Package idempotency gives a request that is repeated under one key a single effect.
//
// The caller begins an attempt. If the key has succeeded before, the caller
// answers with that result. Otherwise it does the work, and records the result in
// the same batch as the effect, so that no crash stores one without the other.
package idempotency

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/keyed"
	"parley.example/parley/internal/store"
)

// MaxKey bounds a key, in bytes.
const MaxKey = 255

const header = "Idempotency-Key"

// Result is a struct that identifies what a request made. Its String names that
// thing for a client, as in "the receipt 12".
type Result interface{ fmt.Stringer }

// success is the stored record of a key.
type success[R Result] struct {
	Result R                 `json:",embed"` //nolint:staticcheck // the linter knows this option only by its old name
	Digest [sha256.Size]byte `json:"digest"`
}

// Keys is the keys of one kind of request. It is safe for concurrent use.
type Keys[R Result] struct {
	store store.Reader
	table store.Table[success[R]]
	locks keyed.Locks
}

// New returns the keys that are stored in a table.
func New[R Result](r store.Reader, table string) *Keys[R] {
	return &Keys[R]{store: r, table: store.Table[success[R]](table)}
}

func storedKey(scope, key string) string { return scope + "\x00" + key }

// Attempt is the sole use of a key, until End is called.
type Attempt[R Result] struct {
	// Earlier is the result of the key's first success, or nil if it has had none.
	Earlier *R

	table  store.Table[success[R]]
	key    string // empty if the client gave none
	digest [sha256.Size]byte
	unlock func()
}

// Begin waits for any other attempt with the same key in the same scope, which is
// usually a client's name. It refuses a key that succeeded with another request.
// An empty key is never remembered. The caller must End the attempt.
func (k *Keys[R]) Begin(ctx context.Context, scope, key string, request []byte) (Attempt[R], error) {
	if key == "" {
		return Attempt[R]{}, nil
	}
	if len(key) > MaxKey {
		return Attempt[R]{}, agreement.Malformed.In(header, "it is longer than %d bytes", MaxKey)
	}
	a := Attempt[R]{table: k.table, key: storedKey(scope, key), digest: sha256.Sum256(request)}
	unlock, err := k.locks.Lock(ctx, a.key)
	if err != nil {
		return Attempt[R]{}, err
	}
	a.Earlier, err = k.earlier(a.key, a.digest)
	if err != nil {
		unlock()
		return Attempt[R]{}, err
	}
	a.unlock = unlock
	return a, nil
}

func (k *Keys[R]) earlier(key string, digest [sha256.Size]byte) (*R, error) {
	first, err := k.table.Get(k.store, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if first.Digest != digest {
		return nil, agreement.KeyReused.In(header, "it was used for another request, on %s: use a new key", first.Result)
	}
	return &first.Result, nil
}

// Record adds the attempt's result to the batch that holds its effect.
func (a Attempt[R]) Record(b *store.Batch, result R) {
	if a.key != "" {
		a.table.Put(b, a.key, &success[R]{result, a.digest})
	}
}

// End lets the next attempt with the key begin. Call it once the batch has landed or failed.
func (a Attempt[R]) End() {
	if a.unlock != nil {
		a.unlock()
	}
}

// Forget adds the removal of a key to b.
func (k *Keys[R]) Forget(b *store.Batch, scope, key string) {
	k.table.Delete(b, storedKey(scope, key))
}

// ForgetScope adds the removal of all of a scope's keys to b.
func (k *Keys[R]) ForgetScope(b *store.Batch, scope string) error {
	return k.table.DeleteAll(b, k.store, storedKey(scope, ""))
}

// Import adds to b the record of a key that succeeded before this table was in use.
func (k *Keys[R]) Import(b *store.Batch, scope, key string, request []byte, result R) {
	k.table.Put(b, storedKey(scope, key), &success[R]{result, sha256.Sum256(request)})
}

// Sweep removes the keys whose results are gone.
func (k *Keys[R]) Sweep(ctx context.Context, s store.Store, gone func(R) (bool, error)) error {
	return k.table.Sweep(ctx, s, store.Range{}, func(b *store.Batch, key string, first *success[R]) (bool, error) {
		remove, err := gone(first.Result)
		if remove {
			k.table.Delete(b, key)
		}
		return true, err
	})
}
