package auction

import (
	"crypto/sha256"
	"fmt"

	"github.com/go-json-experiment/json"
)

// Rounds is the state of an iterative auction, which the caller may store.
// Between rounds, traders see the quotes and revise their orders.
type Rounds struct {
	Limit  int    `json:"limit"`
	Played int    `json:"played"`
	Digest []byte `json:"digest,omitzero"` // of the last round's book
}

// Play clears one round. Its outcome is final if nobody has changed an order
// since the round before, or if this is the last that Limit allows.
func (r *Rounds) Play(m Mechanism, book []Order) (outcome *Outcome, final bool, err error) {
	outcome, err = m.Clear(book)
	if err != nil {
		return nil, false, err
	}
	hash := sha256.New()
	if err := json.MarshalWrite(hash, book, json.Deterministic(true)); err != nil {
		return nil, false, fmt.Errorf("recording the round: %w", err)
	}
	previous := string(r.Digest)
	r.Played++
	r.Digest = hash.Sum(nil)
	return outcome, r.Played >= r.Limit || previous == string(r.Digest), nil
}
