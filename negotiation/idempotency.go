package negotiation

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
)

const successes store.Table[success] = "idempotency" // by ownedKey(client, key)

// maxKey bounds an idempotency key, in bytes.
const maxKey = 255

// success is what a client's idempotency key was first used for.
type success struct {
	Agreement string            `json:"agreement"`
	Digest    [sha256.Size]byte `json:"digest"`
}

// attempt is the sole use, for a while, of an idempotency key.
type attempt struct {
	key     string // empty if the client gave none
	digest  [sha256.Size]byte
	earlier string // the agreement that the key has already made
	end     func()
}

// beginAttempt waits for any other call with the same key. The caller must end
// the attempt that it returns. Manner and request say what is asked.
func (s *Service) beginAttempt(ctx context.Context, client Client, key string, manner, request []byte) (attempt, error) {
	if key == "" {
		return attempt{end: func() {}}, nil
	}
	if len(key) > maxKey {
		return attempt{}, agreement.Malformed.In("Idempotency-Key", "it is longer than %d bytes", maxKey)
	}
	a := attempt{key: ownedKey(client.Name, key), digest: sha256.Sum256(fmt.Appendf(manner, "%x", sha256.Sum256(request)))}
	var err error
	if a.end, err = s.creating.Lock(ctx, a.key); err != nil {
		return attempt{}, err
	}
	first, err := successes.Get(s.config.Store, a.key)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return a, nil
	case err == nil && first.Digest == a.digest:
		a.earlier = first.Agreement
		return a, nil
	case err == nil:
		err = agreement.KeyReused.In("Idempotency-Key", "it was used for another request, on the agreement %s: use a new key", first.Agreement)
	}
	a.end()
	return attempt{}, err
}

func (a attempt) remember(b *store.Batch, id string) {
	if a.key != "" {
		successes.Put(b, a.key, &success{id, a.digest})
	}
}
