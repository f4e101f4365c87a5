package identity

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
	"golang.org/x/time/rate"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/client"
)

// Issuer is an OpenID Connect provider whose users are clients, each named NAME@REALM.
type Issuer struct {
	URL         string            `yaml:"issuer"`
	Audiences   Audiences         `yaml:"audience"`
	Realm       string            `yaml:"realm"`
	NameClaim   string            `yaml:"name_claim"`
	GroupsClaim string            `yaml:"groups_claim"`
	Groups      map[string]string `yaml:"groups"` // ours, by the claim's value
	Admins      []string          `yaml:"admins"`
	CAFile      string            `yaml:"ca_file"`
}

// Audiences are the ids that an issuer knows this service by. A token needs one of them.
type Audiences []string

// UnmarshalYAML takes a list, or one id.
func (a *Audiences) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*a = Audiences{node.Value}
		return nil
	}
	return node.Decode((*[]string)(a))
}

func (a Audiences) has(id string) bool { return slices.Contains(a, id) }

const (
	issuerTimeout = 5 * time.Second
	// keyLife is how long a key that the issuer has withdrawn may still be trusted.
	keyLife = time.Hour
	// digestPrefix starts the name of a user whose own cannot be a client's.
	digestPrefix, digestLength = "id-", 24
)

var validRealm = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,31}$`)

// verifier checks one issuer's tokens.
type verifier struct {
	Issuer
	web *http.Client

	mu      sync.Mutex
	keys    *oidc.IDTokenVerifier
	err     error // why there are no keys
	renewAt time.Time
}

func (d *Directory) addIssuer(issuer Issuer, groups map[string][]string) error {
	u, err := url.Parse(issuer.URL)
	switch {
	case err != nil || !isSafe(u):
		return errors.New("issuer must start with https://, or with http:// for loopback")
	case len(issuer.Audiences) == 0 || issuer.Audiences.has(""):
		return errors.New("set audience to the id that the issuer knows this service by, or to a list of them")
	case !validRealm.MatchString(issuer.Realm):
		return errors.New("set realm, which ends its users' names, to 1 to 32 of a-z, 0-9, '.' and '-'")
	}
	for _, other := range d.issuers {
		if other.URL == issuer.URL || other.Realm == issuer.Realm {
			return errors.New("another has the same issuer or realm: for several audiences, give one entry a list, as in audience: [a, b]")
		}
	}
	for _, group := range issuer.Groups {
		if _, known := groups[group]; !known {
			return fmt.Errorf("there is no group %q: add it to the file's groups", group)
		}
	}
	for _, admin := range issuer.Admins {
		if !strings.HasSuffix(admin, "@"+issuer.Realm) {
			return fmt.Errorf("admins: write %q as \"parley whoami\" does, with @%s", admin, issuer.Realm)
		}
	}
	trust, err := client.TLS{CAFile: issuer.CAFile}.Load()
	d.issuers[issuer.URL] = &verifier{Issuer: issuer, web: &http.Client{Timeout: issuerTimeout, Transport: sparing{
		rate.NewLimiter(1, 5), &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableKeepAlives: true},
	}}}
	return err
}

func isSafe(u *url.URL) bool {
	loopback := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	return u.Host != "" && (u.Scheme == "https" || u.Scheme == "http" && loopback)
}

// sparing keeps forged tokens, each of which has the keys fetched again, from flooding the issuer.
type sparing struct {
	calls *rate.Limiter
	next  http.RoundTripper
}

func (s sparing) RoundTrip(r *http.Request) (*http.Response, error) {
	if !isSafe(r.URL) {
		return nil, errors.New("keys are not fetched without TLS")
	}
	if !s.calls.Allow() {
		return nil, errors.New("the issuer was asked a moment ago")
	}
	return s.next.RoundTrip(r)
}

// discover returns the issuer's keys. If it cannot be reached, those that it last gave serve on.
func (v *verifier) discover(ctx context.Context, now func() time.Time) (*oidc.IDTokenVerifier, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !now().Before(v.renewAt) {
		var provider *oidc.Provider
		provider, v.err = oidc.NewProvider(oidc.ClientContext(context.WithoutCancel(ctx), v.web), v.URL)
		if v.err == nil {
			v.keys = provider.Verifier(&oidc.Config{SkipClientIDCheck: true, Now: now})
			v.renewAt = now().Add(keyLife)
		} else {
			v.renewAt = now().Add(2 * issuerTimeout)
		}
	}
	if v.keys == nil {
		return nil, agreement.Unavailable.Fault("the issuer %s cannot be reached: %.300v", v.URL, v.err)
	}
	return v.keys, nil
}

func (d *Directory) byOIDC(ctx context.Context, bearer string) (Caller, error) {
	// Nothing is believed of the claims until the signature over them is checked.
	var claims claimSet
	payload, _ := base64.RawURLEncoding.DecodeString(strings.Split(bearer, ".")[1])
	_ = json.Unmarshal(payload, &claims) // what cannot be read has no issuer
	v := d.issuers[claims.text("iss")]
	if v == nil {
		return Caller{}, agreement.Unauthenticated.Fault("the token is not from an issuer that the service trusts")
	}
	keys, err := v.discover(ctx, d.tokens.now)
	if err != nil {
		return Caller{}, err
	}
	token, err := keys.Verify(ctx, bearer)
	if err != nil {
		return Caller{}, agreement.Unauthenticated.Fault("the token is not valid: %.300v", err)
	}
	if !slices.ContainsFunc(token.Audience, v.Audiences.has) {
		return Caller{}, agreement.Unauthenticated.Fault("the token is not valid: its audience is %.200q, and must have one of %q", token.Audience, v.Audiences)
	}
	return v.caller(claims, token.Expiry)
}

func (v *verifier) caller(claims claimSet, expiry time.Time) (Caller, error) {
	claim := cmp.Or(v.NameClaim, "sub")
	name := claims.text(claim)
	switch {
	case name == "":
		return Caller{}, agreement.Unauthenticated.Fault("the token has no claim %q, which names its user", claim)
	case claim == "email" && string(claims["email_verified"]) != "true":
		return Caller{}, agreement.Unauthenticated.Fault("the issuer has not verified the token's email")
	case !validName(name+"@"+v.Realm) || strings.HasPrefix(name, digestPrefix):
		name = digestPrefix + hash(name)[:digestLength]
	}
	c := Caller{Grant: Grant{Subject: name + "@" + v.Realm, Role: Client, Expires: expiry.UTC()}, Method: ByOIDC, Credential: v.URL}
	if slices.Contains(v.Admins, c.Subject) {
		c.Role = Admin
	}
	for _, value := range claims.list(cmp.Or(v.GroupsClaim, "groups")) {
		if group, known := v.Groups[value]; known {
			c.Groups = append(c.Groups, group)
		}
	}
	return c, nil
}

// claimSet is a token's claims. One of another type than is asked for counts as absent.
type claimSet map[string]jsontext.Value

func (c claimSet) text(name string) (text string) {
	_ = json.Unmarshal(c[name], &text)
	return text
}

// list also takes a lone string, which some issuers make of a list of one.
func (c claimSet) list(name string) (list []string) {
	if json.Unmarshal(c[name], &list) != nil {
		return []string{c.text(name)}
	}
	return list
}
