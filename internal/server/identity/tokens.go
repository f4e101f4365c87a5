package identity

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
)

// table keeps a revoked token too, so that a file that still has it cannot bring it back.
const table store.Table[Token] = "tokens" // by hash

// Token is what is known of one of the service's own. Of its secret, only a hash is kept.
type Token struct {
	ID string `json:"id"`
	Grant
	Created time.Time `json:"created,omitzero"`
	Revoked time.Time `json:"revoked,omitzero"`
}

// Tokens is all that the service has issued.
type Tokens struct {
	store store.Store
	now   func() time.Time

	mu     sync.RWMutex
	issued map[string]Token // by hash

	passes passes
}

// Open loads the tokens that a store holds.
func Open(s store.Store, now func() time.Time) (*Tokens, error) {
	t := &Tokens{store: s, now: now, issued: map[string]Token{}}
	if err := t.passes.load(s); err != nil {
		return nil, err
	}
	return t, table.Each(s, store.Range{}, func(hash string, token *Token) error {
		token.ID = hash[:idLength]
		t.issued[hash] = *token
		return nil
	})
}

// TokenPrefix starts every secret, so that one can be told at sight.
const TokenPrefix = "prl_"

const idLength = 12

// NewToken returns a fresh secret. It is random, so a fast hash protects it.
func NewToken() string { return TokenPrefix + rand.Text() }

// IDOf returns the id of the token that has a secret.
func IDOf(secret string) string { return hash(secret)[:idLength] }

func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Add makes a secret valid.
func (t *Tokens) Add(secret string, g Grant) error {
	if err := g.check(); err != nil {
		return err
	}
	if g.expired(t.now()) {
		return agreement.Invalid.In("expires", "it has passed")
	}
	return t.save(hash(secret), Token{ID: IDOf(secret), Grant: g, Created: t.second()})
}

func (t *Tokens) second() time.Time { return t.now().UTC().Truncate(time.Second) }

func (t *Tokens) save(hash string, token Token) error {
	var b store.Batch
	table.Put(&b, hash, &token)
	if err := t.store.Submit(&b)(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.issued[hash] = token
	return nil
}

// Find returns the token that has a secret, even if it is no longer valid.
func (t *Tokens) Find(secret string) (Token, bool) { return t.find(hash(secret)) }

func (t *Tokens) find(hash string) (Token, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	token, ok := t.issued[hash]
	return token, ok
}

func (t *Tokens) identify(hash string) (Caller, error) {
	switch token, ok := t.find(hash); {
	case !ok:
		return Caller{}, agreement.Unauthenticated.Fault("the service does not know that token: check that you copied all of it")
	case !token.Revoked.IsZero():
		return Caller{}, agreement.Unauthenticated.Fault("the token %s was revoked: ask an admin for another", token.ID)
	case token.expired(t.now()):
		return Caller{}, agreement.Unauthenticated.Fault("the token %s expired at %s: ask an admin for another", token.ID, token.Expires.Format(time.RFC3339))
	default:
		return Caller{Grant: token.Grant, Method: ByToken, Credential: token.ID, hash: hash}, nil
	}
}

// visible returns the caller's own tokens or, to an admin, everyone's, by hash.
func (t *Tokens) visible(c *Caller) map[string]Token {
	t.mu.RLock()
	defer t.mu.RUnlock()
	all := map[string]Token{}
	for hash, token := range t.issued {
		// An agent's subject names a site, which may be called as a client is.
		if c.Role == Admin || token.Subject == c.Subject && token.Role == c.Role {
			all[hash] = token
		}
	}
	return all
}

// List returns the caller's own tokens or, to an admin, everyone's, oldest first.
func (t *Tokens) List(c *Caller) (all []Token) {
	for _, token := range t.visible(c) {
		all = append(all, token)
	}
	slices.SortFunc(all, func(a, b Token) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return all
}

// Revoke ends one of the tokens that List gives the caller, for good.
func (t *Tokens) Revoke(c *Caller, id string) (Token, error) {
	for hash, token := range t.visible(c) {
		if token.ID == id {
			token.Revoked = cmp.Or(token.Revoked, t.second())
			return token, t.save(hash, token)
		}
	}
	return Token{}, agreement.NotFound.Fault("there is no token with that id: see \"parley token list\"")
}
