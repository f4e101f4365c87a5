package identity

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"parley.example/parley/agreement"
)

// Certificate says who holds the certificates that have a subject, as a line of a grid-mapfile does.
type Certificate struct {
	Subject string `yaml:"subject"`
	Client  string `yaml:"client"`
	Role    Role   `yaml:"role"`
}

func (d *Directory) addCertificate(c Certificate) error {
	if !strings.HasPrefix(c.Subject, "/") {
		return errors.New(`write its subject as in /DC=org/O=Example/CN=Alice: "openssl x509 -noout -subject -nameopt compat" prints that`)
	}
	if _, taken := d.certificates[c.Subject]; taken {
		return errors.New("another has the same subject")
	}
	if c.Client == "" {
		return errors.New("set client to its holder's name")
	}
	d.certificates[c.Subject] = Grant{Subject: c.Client, Role: cmp.Or(c.Role, Client)}
	return d.certificates[c.Subject].check()
}

func (d *Directory) byCertificate(subject string) (Caller, error) {
	g, listed := d.certificates[subject]
	if !listed {
		return Caller{}, agreement.Unauthenticated.Fault("the certificate is valid, but no client has it: ask an admin to list the subject %.500s", subject)
	}
	return Caller{Grant: g, Method: ByCertificate, Credential: subject}, nil
}

var attributeNames = map[string]string{
	"2.5.4.3": "CN", "2.5.4.4": "SN", "2.5.4.5": "serialNumber", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "street",
	"2.5.4.10": "O", "2.5.4.11": "OU", "2.5.4.12": "title", "2.5.4.17": "postalCode", "2.5.4.42": "GN",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC", "1.2.840.113549.1.9.1": "emailAddress",
}

// SubjectOf writes a certificate's subject as grids do, in ASCII. Slashes within
// a value are escaped, so that no value can pass for several.
func SubjectOf(certificate *x509.Certificate) string {
	var text []byte
	for _, attribute := range certificate.Subject.Names {
		kind := attribute.Type.String()
		text = fmt.Appendf(text, "/%s=", cmp.Or(attributeNames[kind], kind))
		for _, b := range fmt.Append(nil, attribute.Value) {
			switch {
			case b == '/' || b == '+' || b == '\\':
				text = append(text, '\\', b)
			case b < ' ' || b > '~':
				text = fmt.Appendf(text, `\x%02X`, b)
			default:
				text = append(text, b)
			}
		}
	}
	return string(text)
}
