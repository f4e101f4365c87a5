package client

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
)

// GroupHeader names the group that a caller acts for.
const GroupHeader = "Parley-Group"

// TLS names the PEM files with which to trust a private authority, and to present a certificate.
type TLS struct {
	CAFile   string `yaml:"ca_file"` // if empty, the system's authorities are trusted
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"` // if empty, the key is in CertFile
}

// Load reads the files.
func (t TLS) Load() (*tls.Config, error) {
	config := &tls.Config{}
	if t.CAFile != "" {
		text, err := os.ReadFile(t.CAFile)
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("the authorities in %s: %w", t.CAFile, cmp.Or(err, errors.New("it has no certificate in PEM")))
		}
	}
	if t.CertFile == "" && t.KeyFile != "" {
		return nil, fmt.Errorf("the key %s needs its certificate", t.KeyFile)
	}
	if t.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(t.CertFile, cmp.Or(t.KeyFile, t.CertFile))
		if err != nil {
			return nil, fmt.Errorf("the certificate %s and its key, in PEM with no passphrase: %w", t.CertFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// UseTLS sets whom the client trusts, and its certificate. Call it before the first call.
func (c *Client) UseTLS(config *tls.Config) *Client {
	c.http.HTTPClient.Transport.(*http.Transport).TLSClientConfig = config.Clone()
	return c
}
