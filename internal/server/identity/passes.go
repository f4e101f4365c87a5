package identity

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
)

const passTable store.Table[pass] = "passes" // by hash

// Kind is what a pass is for. A pass stands in for a credential where that cannot
// be sent, and ends with it. The server says which routes take which kind.
type Kind string

// The kinds.
const (
	Link    Kind = "link"     // begins one session
	Session Kind = "session"  // is a browser's cookie
	Feed    Kind = "calendar" // reads the calendar feed
)

var kinds = map[Kind]struct {
	life   time.Duration // zero for that of the credential
	most   int           // of one caller; a new one ends the oldest
	remedy string
}{
	Link:    {10 * time.Minute, 20, `the link has been used, or has expired: "parley console" prints another`},
	Session: {12 * time.Hour, 50, "the session has ended: sign in again"},
	Feed:    {0, 1, "the calendar's address has been replaced or withdrawn: get another in the console"},
}

// Prefix starts each secret of the kind.
func (k Kind) Prefix() string { return TokenPrefix + string(k) + "_" }

type pass struct {
	Caller  Caller    `json:"caller"`
	Token   string    `json:"token,omitempty"`   // the hash of the caller's
	Claimed []string  `json:"claimed,omitempty"` // the groups that an issuer's token gave
	Kind    Kind      `json:"kind"`
	CSRF    string    `json:"csrf,omitempty"` // a hash
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
}

func (p *pass) expired(now time.Time) bool { return Grant{Expires: p.Expires}.expired(now) }

// accepts reports whether a CSRF token is the pass's own. Only a session has one.
func (p *pass) accepts(csrf string) bool {
	return p.Kind != Session || subtle.ConstantTimeCompare([]byte(hash(csrf)), []byte(p.CSRF)) == 1
}

func (p *pass) heldBy(c *Caller, kind Kind) bool {
	return p.Kind == kind && p.Caller.Subject == c.Subject && p.Caller.Group == c.Group
}

// passes is all that have been issued and not ended.
type passes struct {
	changing sync.Mutex // held across a write, so that a link is used once
	mu       sync.RWMutex
	byHash   map[string]*pass
}

func (p *passes) load(s store.Store) error {
	p.byHash = map[string]*pass{}
	return passTable.Each(s, store.Range{}, func(hash string, found *pass) error {
		p.byHash[hash] = found
		return nil
	})
}

func (p *passes) find(hash string) *pass {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.byHash[hash]
}

// savePasses stores passes by hash, and ends those that are nil. It needs passes.changing.
func (t *Tokens) savePasses(changes map[string]*pass) error {
	var b store.Batch
	for hash, p := range changes {
		if p == nil {
			passTable.Delete(&b, hash)
		} else {
			passTable.Put(&b, hash, p)
		}
	}
	if err := t.store.Submit(&b)(); err != nil {
		return err
	}
	t.passes.mu.Lock()
	defer t.passes.mu.Unlock()
	maps.Copy(t.passes.byHash, changes)
	maps.DeleteFunc(t.passes.byHash, func(_ string, p *pass) bool { return p == nil })
	return nil
}

// surplus returns the ends of all expired passes, and of a caller's oldest beyond a number. It needs passes.changing.
func (t *Tokens) surplus(c *Caller, kind Kind, keep int) map[string]*pass {
	all := t.passes.byHash
	ends := map[string]*pass{}
	var own []string
	for hash, p := range all {
		if p.expired(t.now()) {
			ends[hash] = nil
		} else if p.heldBy(c, kind) {
			own = append(own, hash)
		}
	}
	slices.SortFunc(own, func(a, b string) int { return all[a].Created.Compare(all[b].Created) })
	for _, hash := range own[:max(0, len(own)-keep)] {
		ends[hash] = nil
	}
	return ends
}

// Pass is a new one's secrets, which are shown once.
type Pass struct {
	Secret string
	// CSRF must come with each request in a session. The cookie alone is not enough,
	// since a browser also sends it to other services on the same host.
	CSRF    string
	Expires time.Time // zero if it does not
}

// Issue makes a pass for a caller, and uses up the link by which that came, if any.
func (t *Tokens) Issue(c *Caller, kind Kind) (Pass, error) {
	if c.Pass == Session && kind != Feed {
		return Pass{}, agreement.Forbidden.Fault("a session cannot begin another: use a token or a certificate")
	}
	made := Pass{Secret: kind.Prefix() + rand.Text(), Expires: c.Expires}
	if end := t.second().Add(kinds[kind].life); kinds[kind].life > 0 && !c.expired(end) {
		made.Expires = end
	}
	p := &pass{Caller: *c, Token: c.hash, Claimed: c.claimed, Kind: kind, Created: t.now(), Expires: made.Expires}
	if kind == Session {
		made.CSRF = rand.Text()
		p.CSRF = hash(made.CSRF)
	}
	t.passes.changing.Lock()
	defer t.passes.changing.Unlock()
	changes := t.surplus(c, kind, kinds[kind].most-1)
	changes[hash(made.Secret)] = p
	if c.Pass == Link {
		if t.passes.find(c.passHash) == nil {
			return Pass{}, Link.refusal()
		}
		changes[c.passHash] = nil
	}
	return made, t.savePasses(changes)
}

// EndSession ends the session that has a secret and a CSRF token, if there is one.
func (t *Tokens) EndSession(secret, csrf string) error {
	t.passes.changing.Lock()
	defer t.passes.changing.Unlock()
	key := hash(secret)
	p := t.passes.find(key)
	if p == nil || p.Kind != Session || !p.accepts(csrf) {
		return nil
	}
	return t.savePasses(map[string]*pass{key: nil})
}

// EndFeed withdraws the key of a caller's calendar feed, if it has one.
func (t *Tokens) EndFeed(c *Caller) error {
	t.passes.changing.Lock()
	defer t.passes.changing.Unlock()
	return t.savePasses(t.surplus(c, Feed, 0))
}

func (k Kind) refusal() error { return agreement.Unauthenticated.Fault("%s", kinds[k].remedy) }

// livePass returns a pass that has not ended, or nil.
func (t *Tokens) livePass(hash string) *pass {
	if p := t.passes.find(hash); p != nil && !p.expired(t.now()) {
		return p
	}
	return nil
}

// byPass asks again after the credential behind a pass, so that the two end together.
func (d *Directory) byPass(claim Claim) (c Caller, group string, err error) {
	key := hash(claim.Bearer)
	p := d.tokens.livePass(key)
	if p == nil || p.Kind != claim.Pass || !p.accepts(claim.CSRF) {
		return c, "", claim.Pass.refusal()
	}
	switch p.Caller.Method {
	case ByToken:
		c, err = d.tokens.identify(p.Token)
	case ByCertificate:
		c, err = d.byCertificate(p.Caller.Credential)
	case ByOIDC:
		c, err = d.stillByOIDC(p)
	}
	if err != nil {
		return Caller{}, "", err
	}
	c.Pass = p.Kind
	c.passHash = key
	switch {
	case claim.SignsOut:
		return c, "", nil
	case p.Kind == Feed:
		return c, p.Caller.Group, nil
	}
	return c, cmp.Or(claim.Group, p.Caller.Group), nil
}

// stillByOIDC returns an issuer's user as its token named it, with the role that the configuration now gives.
func (d *Directory) stillByOIDC(p *pass) (Caller, error) {
	c := p.Caller
	v := d.issuers[p.Caller.Credential]
	if v == nil || !strings.HasSuffix(c.Subject, "@"+v.Realm) {
		return Caller{}, p.Kind.refusal()
	}
	c.Role = Client
	c.Groups = p.Claimed
	if slices.Contains(v.Admins, c.Subject) {
		c.Role = Admin
	}
	return c, nil
}
