// Package identity says who a request is from: by a token of the service's own,
// an X.509 certificate or an OpenID Connect provider's token.
package identity

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/negotiation"
)

// Role is what a caller may do. The server's table of routes gives it its meaning.
type Role string

// The roles.
const (
	Client  Role = "client"
	Admin   Role = "admin"
	Agent   Role = "agent"   // speaks for the site that is its subject, and is no client
	Monitor Role = "monitor" // reads the metrics
)

// Roles lists them all.
var Roles = []Role{Client, Admin, Agent, Monitor}

// Grant is what a credential stands for.
type Grant struct {
	Subject string `json:"subject"`
	Role    Role   `json:"role"`
	// Agreement, if set, is the only one that it reaches.
	Agreement string    `json:"agreement,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
}

func validName(name string) bool { return agreement.IsName(name, "_.@-") }

func (g Grant) check() error {
	switch {
	case !validName(g.Subject):
		return agreement.Invalid.In("subject", "%.80q is not 1 to 64 letters, digits, '_', '.', '@' and '-'", g.Subject)
	case !slices.Contains(Roles, g.Role):
		return agreement.Invalid.In("role", "%.40q is not client, admin, agent or monitor", g.Role)
	case g.Agreement != "" && g.Role != Client && g.Role != Admin:
		return agreement.Invalid.In("agreement", "the role %s reaches no agreements", g.Role)
	}
	return nil
}

func (g Grant) expired(now time.Time) bool { return !g.Expires.IsZero() && !now.Before(g.Expires) }

// Client returns the grant's subject, as the services know it.
func (g Grant) Client() negotiation.Client {
	return negotiation.Client{Name: g.Subject, Admin: g.Role == Admin}
}

// Method is a kind of credential.
type Method string

// The methods.
const (
	ByToken       Method = "token"
	ByCertificate Method = "certificate"
	ByOIDC        Method = "oidc"
)

// Caller is who a request is from.
type Caller struct {
	Grant
	Method Method `json:"method"`
	// Credential is no secret: a token's id, a certificate's subject, or an issuer.
	Credential string   `json:"credential"`
	Groups     []string `json:"groups,omitempty"`
	// Group is the one of its Groups that it acts for, if any.
	Group string `json:"group,omitempty"`
	// Pass is set if one stood in for the credential.
	Pass Kind `json:"pass,omitempty"`

	hash, passHash string   // of its token and its pass
	claimed        []string // those of its Groups that are not from the configuration
}

// Client returns whose agreements, account, leases and users at sites the caller works with.
func (c *Caller) Client() negotiation.Client {
	if c.Group != "" {
		return negotiation.Client{Name: c.Group}
	}
	return c.Grant.Client()
}

// Config is the identities that the configuration file names.
type Config struct {
	Certificates []Certificate       `yaml:"certificates"`
	Issuers      []Issuer            `yaml:"oidc"`
	Groups       map[string][]string `yaml:"groups"` // their members
}

// Directory knows every way to identify a caller. It is safe for concurrent use.
type Directory struct {
	tokens       *Tokens
	certificates map[string]Grant     // by subject
	issuers      map[string]*verifier // by URL
	groups       map[string][]string  // by member
}

// NewDirectory checks a configuration, and calls nobody.
func NewDirectory(config Config, tokens *Tokens) (*Directory, error) {
	d := &Directory{tokens: tokens, certificates: map[string]Grant{}, issuers: map[string]*verifier{}, groups: map[string][]string{}}
	for i, c := range config.Certificates {
		if err := d.addCertificate(c); err != nil {
			return nil, fmt.Errorf("certificate %d: %w", i+1, err)
		}
	}
	for i, issuer := range config.Issuers {
		if err := d.addIssuer(issuer, config.Groups); err != nil {
			return nil, fmt.Errorf("oidc %d: %w", i+1, err)
		}
	}
	for _, group := range slices.Sorted(maps.Keys(config.Groups)) {
		// A group is a client, so its name must not be one that somebody gets without the admin's choosing.
		if !validName(group) || strings.Contains(group, "@") || group == "admin" {
			return nil, fmt.Errorf("groups: %.80q must be 1 to 64 letters, digits, '_', '.' and '-', and not admin", group)
		}
		for _, member := range config.Groups[group] {
			if _, nested := config.Groups[member]; nested || !validName(member) {
				return nil, fmt.Errorf("groups: the member %.80q of %s must be a client's name, and not a group's", member, group)
			}
			d.groups[member] = append(d.groups[member], group)
		}
	}
	return d, nil
}

// Claim is what a request says of its sender.
type Claim struct {
	Bearer string // counts before a certificate
	// Certificate is the subject of one that a trusted authority signed, and whose key the sender has.
	Certificate string
	Group       string // to act for
	// Pass is set if Bearer is the secret of one of that kind. A session also needs its CSRF token.
	Pass Kind
	CSRF string
	// SignsOut is set if the request ends its session. It acts for no group, since its sender may have left the group.
	SignsOut bool
}

// Identify returns who makes a claim, or a Fault.
func (d *Directory) Identify(ctx context.Context, claim Claim) (c Caller, err error) {
	switch {
	case claim.Pass != "":
		c, claim.Group, err = d.byPass(claim)
	case claim.Bearer == "" && claim.Certificate != "":
		c, err = d.byCertificate(claim.Certificate)
	case claim.Bearer == "":
		err = agreement.Unauthenticated.Fault("the request has no token, and no certificate")
	case len(d.issuers) > 0 && strings.Count(claim.Bearer, ".") == 2:
		c, err = d.byOIDC(ctx, claim.Bearer)
	default:
		c, err = d.tokens.identify(hash(claim.Bearer))
	}
	if err != nil {
		return c, err
	}
	c.claimed, c.Groups = c.Groups, slices.Concat(c.Groups, d.groups[c.Subject])
	slices.Sort(c.Groups)
	c.Groups = slices.Compact(c.Groups)
	if claim.Group != "" && !slices.Contains(c.Groups, claim.Group) {
		return c, agreement.Forbidden.Fault("%s is not a member of a group %.70q", c.Subject, claim.Group)
	}
	c.Group = claim.Group
	if c.Group != "" && c.Role == Admin {
		c.Role = Client
	}
	return c, nil
}

// Current reports whether a caller's credential has neither expired nor been revoked since.
func (d *Directory) Current(c *Caller) bool {
	if c.Pass != "" && d.tokens.livePass(c.passHash) == nil {
		return false
	}
	if c.Method == ByToken {
		_, err := d.tokens.identify(c.hash)
		return err == nil
	}
	return !c.expired(d.tokens.now())
}

// Clients returns the names that a token, a certificate or a group gives to a client. The users
// of an OIDC issuer cannot be listed. Only an admin is told of other clients' tokens.
func (d *Directory) Clients(asker *Caller) []string {
	var grants []Grant
	for _, token := range d.tokens.List(asker) {
		grants = append(grants, token.Grant)
	}
	var names []string
	for _, grant := range slices.AppendSeq(grants, maps.Values(d.certificates)) {
		if grant.Role == Client || grant.Role == Admin {
			names = append(names, grant.Subject)
		}
	}
	for member, groups := range d.groups {
		names = append(names, member)
		names = append(names, groups...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
