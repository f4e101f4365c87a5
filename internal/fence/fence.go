// Package fence keeps out a writer that has been replaced. A writer sends its
// Token with each call, and whoever it calls passes that through Admit.
package fence

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"parley.example/parley/internal/keyed"
	"parley.example/parley/internal/store"
)

// Header carries a Token over HTTP.
const Header = "Parley-Fence"

// Token is the id of a writer's store and its epoch there. It is empty for a
// store that only one process can open.
type Token string

// NewToken returns the token of an epoch.
func NewToken(storeID string, epoch uint64) Token { return Token(fmt.Sprint(storeID, ".", epoch)) }

var tokenParts = regexp.MustCompile(`^(\w{1,64})\.(\d{1,18})$`)

// The refusals.
var (
	ErrStale     = errors.New("the caller is no longer the writer of its store")
	ErrMalformed = errors.New("a fence is a store's id, a dot and an epoch")
)

const epochs store.Table[uint64] = "fences" // the highest, by caller and store

// Gate remembers the epochs that it has seen.
type Gate struct {
	Store store.Store
	locks keyed.Locks
}

// Admit refuses a token if the same caller has ever shown one with a later epoch.
func (g *Gate) Admit(ctx context.Context, caller string, token Token) error {
	if token == "" {
		return nil
	}
	parts := tokenParts.FindStringSubmatch(string(token))
	if parts == nil {
		return ErrMalformed
	}
	key := caller + "\x00" + parts[1]
	epoch, _ := strconv.ParseUint(parts[2], 10, 64) // the pattern has bounded it
	unlock, err := g.locks.Lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	switch highest, err := epochs.Get(g.Store, key); {
	case errors.Is(err, store.ErrNotFound):
	case err != nil:
		return err
	case epoch < *highest:
		return fmt.Errorf("%w: it has the epoch %d, and %d has been here", ErrStale, epoch, *highest)
	case epoch == *highest:
		return nil
	}
	var b store.Batch
	epochs.Put(&b, key, &epoch)
	return g.Store.Submit(&b)()
}
