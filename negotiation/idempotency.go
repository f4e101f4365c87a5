package negotiation

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"parley.example/parley/internal/store"
)

const keysTable = "idempotency"

// keyResult is the agreement that a request with an idempotency key made or changed.
type keyResult struct {
	Agreement string `json:"agreement"`
}

func (k keyResult) String() string { return "the agreement " + k.Agreement }

// keyedRequest returns the bytes that must be the same each time that a key is
// used. Digests of them are stored, so their form must not change.
func keyedRequest(operation string, body []byte) []byte {
	return fmt.Appendf(nil, "%s%x", operation, sha256.Sum256(body))
}

// forgetKeys drops the idempotency keys whose agreements are gone. Newest is the
// last id that retention looked at, so every later agreement is still there.
func (s *Service) forgetKeys(ctx context.Context, newest string) error {
	return s.keys.Sweep(ctx, s.config.Store, func(k keyResult) (bool, error) {
		if newest != "" && k.Agreement > newest || s.live.has(k.Agreement) {
			return false, nil
		}
		_, err := s.config.Store.Get(string(records), k.Agreement)
		if errors.Is(err, store.ErrNotFound) {
			return true, nil
		}
		return false, err
	})
}
