package app

import (
	"strings"
	"testing"
)

func TestLimitsThatAreNotGivenKeepTheirDefaults(t *testing.T) {
	for _, text := range []string{"", "limits:\n  # rate: 5\n", "limits: {rate: }", "limits: {rate: 500}", "oidc: [{issuer: 'https://login.example', audience: one, realm: uni}]"} {
		if c, err := ParseConfig([]byte("data: d\n"+text), t.TempDir()); err != nil || c.Limits != defaultLimits {
			t.Errorf("%q: %v, %+v", text, err, c)
		}
	}
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"retention: {agreements: 90}":                           "such as 90d",
		"retention: {audit: 6m}":                                "such as 90d",
		"groups: {admin: [alice]}":                              "not admin",
		"groups: {alice@uni: [bob]}":                            "letters, digits",
		"certificates: [{subject: /CN=A, client: a}]":           "client_ca_file",
		"certificates: [{subject: CN=A, client: a}]":            "nameopt compat",
		"oidc: [{issuer: 'http://login.example'}]":              "https://",
		"oidc: [{issuer: 'https://login.example', realm: uni}]": "audience",
		"sites:\n\t- name: a":                                   "plain spaces",
		"listen:\u00a0127.0.0.1:0\ngrace: 1m":                   "plain spaces",
		"sites: [{name: a, speed: '1.5'}]":                      "without quotes",
		"tls: {key_file: k}":                                    "cert_file",
	} {
		if _, err := ParseConfig([]byte("data: d\n"+text), t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
