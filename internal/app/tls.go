package app

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"golang.org/x/net/netutil"

	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/server/identity"
)

type tlsConfig struct {
	// Its CAFile has the authorities of the other replicas' certificates.
	client.TLS   `yaml:",inline"`
	ClientCAFile string `yaml:"client_ca_file"`
}

// loadIdentity checks who the file says may call, and reads the certificates.
func (c *Config) loadIdentity(dir string) error {
	paths := []*string{&c.TLS.CertFile, &c.TLS.KeyFile, &c.TLS.CAFile, &c.TLS.ClientCAFile}
	for i := range c.Identity.Issuers {
		paths = append(paths, &c.Identity.Issuers[i].CAFile)
	}
	if err := c.anchor(dir, paths...); err != nil {
		return err
	}
	if _, err := identity.NewDirectory(c.Identity, nil); err != nil {
		return err
	}
	switch {
	case len(c.Identity.Certificates) > 0 && c.TLS.ClientCAFile == "":
		return errors.New("certificates: set client_ca_file in tls to the authorities that sign them")
	case c.TLS == tlsConfig{}:
		return nil
	case c.TLS.CertFile == "":
		return errors.New("tls: it needs cert_file and key_file")
	}
	own, err := c.TLS.Load()
	authorities, authoritiesErr := client.TLS{CAFile: c.TLS.ClientCAFile}.Load()
	if err := cmp.Or(err, authoritiesErr); err != nil {
		return fmt.Errorf("tls: %w", err)
	}
	c.tls = own
	if authorities.RootCAs != nil {
		c.tls.ClientCAs = authorities.RootCAs
		c.tls.ClientAuth = tls.VerifyClientCertIfGiven
	}
	return nil
}

func (c *Config) scheme() string {
	if c.tls != nil {
		return "https://"
	}
	return "http://"
}

// ownTrust returns whom to trust when calling a replica.
func (c *Config) ownTrust() *tls.Config {
	if c.tls == nil {
		return nil
	}
	return &tls.Config{RootCAs: c.tls.RootCAs}
}

// dialReplica trusts the authorities of the last reload.
func (s *Server) dialReplica(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: glanceTime}}
	if own := s.tls.Load(); own != nil {
		dialer.Config = &tls.Config{RootCAs: own.RootCAs}
	}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil { // nothing was sent, even if it was the handshake that failed
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	return conn, nil
}

// trustInSelf returns how a command that has the service's file checks that service.
// One with no replicas is called on loopback, which its certificate need not name.
func (c *Config) trustInSelf() *tls.Config {
	trust := c.ownTrust()
	if trust != nil && c.Store == "" {
		leaf := c.tls.Certificates[0].Leaf
		trust.RootCAs = x509.NewCertPool()
		trust.RootCAs.AddCert(leaf)
		if len(leaf.DNSNames) > 0 {
			trust.ServerName = leaf.DNSNames[0]
		} else if len(leaf.IPAddresses) > 0 {
			trust.ServerName = leaf.IPAddresses[0].String()
		}
	}
	return trust
}

// listen opens the socket, unless tokens would cross a network in the clear.
func (s *Server) listen(ctx context.Context) (net.Listener, error) {
	c := s.fixed
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return nil, fmt.Errorf("listen: %w", err)
	}
	if !address.IP.IsLoopback() && c.tls == nil && !c.BehindProxy {
		return nil, fmt.Errorf("listen: %s is beyond loopback, where tokens need TLS: set cert_file and key_file in tls or, if a proxy ends TLS, behind_proxy: true", c.Listen)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return nil, err
	}
	if c.Limits.Connections > 0 {
		listener = netutil.LimitListener(listener, int(c.Limits.Connections))
	}
	s.tls.Store(c.tls)
	if c.tls == nil {
		return listener, nil
	}
	return tls.NewListener(listener, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.tls.Load(), nil }}), nil
}
