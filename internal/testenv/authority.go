package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// Authority is a private certificate authority.
type Authority struct {
	File string // has its certificate

	t   testing.TB
	own *x509.Certificate
	key *ecdsa.PrivateKey
}

// NewAuthority returns one that nothing trusts yet.
func NewAuthority(t testing.TB) *Authority {
	a := &Authority{t: t, own: &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Test CA"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}}
	a.File, _ = a.sign(a.own)
	return a
}

// Issue returns the files of a certificate for /O=Grid/CN=NAME, which is good for a server on loopback too.
func (a *Authority) Issue(name string) (certFile, keyFile string) {
	return a.sign(&x509.Certificate{Subject: pkix.Name{Organization: []string{"Grid"}, CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
}

func (a *Authority) sign(c *x509.Certificate) (certFile, keyFile string) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // the system's randomness does not fail
	if a.key == nil {
		a.key = key
	}
	c.NotBefore = time.Now().Add(-time.Hour)
	c.NotAfter = time.Now().Add(time.Hour)
	save := func(kind string, der []byte, err error) string {
		if err != nil {
			a.t.Fatal(err)
		}
		return Write(a.t, a.t.TempDir(), "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	signed, err := x509.CreateCertificate(rand.Reader, c, a.own, key.Public(), a.key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return save("CERTIFICATE", signed, err), save("PRIVATE KEY", private, keyErr)
}
