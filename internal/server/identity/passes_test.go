package identity

import (
	"path/filepath"
	"testing"
	"time"

	"parley.example/parley/internal/store"
)

func TestPassesOutlastARestartButNotTheirTime(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	opened, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	check(err)
	defer opened.Close()
	began := time.Date(2031, 3, 3, 0, 0, 0, 0, time.UTC)
	now := began
	start := func(config Config) *Directory {
		tokens, err := Open(opened, func() time.Time { return now })
		check(err)
		d, err := NewDirectory(config, tokens)
		check(err)
		return d
	}
	d := start(Config{Certificates: []Certificate{{Subject: "/CN=Alice", Client: "alice"}}})
	check(d.tokens.Add("lasting", Grant{Subject: "alice", Role: Client}))
	check(d.tokens.Add("brief", Grant{Subject: "alice", Role: Client, Expires: began.Add(time.Hour)}))
	cases := []struct {
		by   Claim
		kind Kind
		life time.Duration
	}{
		{Claim{Certificate: "/CN=Alice"}, Session, 0}, // its line is gone after the restart
		{Claim{Bearer: "lasting"}, Link, 10 * time.Minute},
		{Claim{Bearer: "brief"}, Session, time.Hour},
		{Claim{Bearer: "brief"}, Feed, time.Hour},
		{Claim{Bearer: "lasting"}, Session, 12 * time.Hour},
	}
	var claims []Claim
	for _, c := range cases {
		caller, err := d.Identify(t.Context(), c.by)
		check(err)
		made, err := d.tokens.Issue(&caller, c.kind)
		check(err)
		claims = append(claims, Claim{Bearer: made.Secret, Pass: c.kind, CSRF: made.CSRF})
	}
	_, err = d.Identify(t.Context(), claims[0])
	check(err)
	d = start(Config{})
	for i, c := range cases {
		for _, age := range []time.Duration{max(0, c.life-time.Second), c.life} {
			now = began.Add(age)
			if _, err := d.Identify(t.Context(), claims[i]); (err == nil) != (age < c.life) {
				t.Errorf("%+v after %v: %v", c, age, err)
			}
		}
	}
}
