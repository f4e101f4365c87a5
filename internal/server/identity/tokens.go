// Package identity says who a bearer token belongs to. Only the tokens' hashes
// are kept.
package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"sync"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

const table store.Table[Grant] = "tokens" // by hash

// Role is what a token's holder may do.
type Role string

// The roles.
const (
	Client Role = "client"
	Admin  Role = "admin"
	Agent  Role = "agent" // speaks for the site that is its subject, and is no client
)

// Grant is what a token stands for.
type Grant struct {
	Subject string `json:"subject"`
	Role    Role   `json:"role"`
}

// Tokens is the set of valid tokens.
type Tokens struct {
	store store.Store

	mu     sync.RWMutex
	grants map[string]Grant // by hash
}

// Open loads the tokens that a store holds.
func Open(s store.Store) (*Tokens, error) {
	t := &Tokens{store: s, grants: map[string]Grant{}}
	return t, table.Each(s, store.Range{}, func(hash string, g *Grant) error {
		t.grants[hash] = *g
		return nil
	})
}

// NewToken returns a fresh secret. It is random, so a fast hash protects it.
func NewToken() string { return "prl_" + rand.Text() }

func hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

var validSubject = regexp.MustCompile(`^[\pL\pN][\pL\pN_.@-]{0,63}$`)

// Add makes a token valid.
func (t *Tokens) Add(token string, g Grant) error {
	if !validSubject.MatchString(g.Subject) {
		return agreement.Invalid.In("subject", "%.80q is not 1 to 64 letters, digits, '_', '.', '@' and '-'", g.Subject)
	}
	if g.Role != Client && g.Role != Admin && g.Role != Agent {
		return agreement.Invalid.In("role", "%.40q is not client, admin or agent", g.Role)
	}
	var b store.Batch
	table.Put(&b, hash(token), &g)
	if err := t.store.Submit(&b)(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.grants[hash(token)] = g
	return nil
}

// SiteOf returns the site that a token speaks for, if it is an agent's.
func (t *Tokens) SiteOf(token string) (string, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	g := t.grants[hash(token)]
	return g.Subject, g.Role == Agent
}

// Identify returns the client who holds a token, if it is valid.
func (t *Tokens) Identify(token string) (negotiation.Client, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	g, ok := t.grants[hash(token)]
	return negotiation.Client{Name: g.Subject, Admin: g.Role == Admin}, ok && g.Role != Agent
}
