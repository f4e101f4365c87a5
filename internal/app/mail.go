package app

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/mail"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/negotiation/notify"
)

type mailConfig struct {
	Server       string          `yaml:"server"`
	From         string          `yaml:"from"`
	Security     notify.Security `yaml:"security"`
	User         string          `yaml:"user"`
	PasswordFile string          `yaml:"password_file"`
}

// implicitTLSPort is where SMTP servers expect TLS from the first byte.
const implicitTLSPort = 465

// loadMail checks what notifications need. Relative paths start from dir.
func (c *Config) loadMail(dir string) (err error) {
	if link, err := url.Parse(c.PublicURL); c.PublicURL != "" && (err != nil || link.Host == "" || link.Scheme != "http" && link.Scheme != "https") {
		return fmt.Errorf("public_url: %q is not an address such as https://parley.example.org", c.PublicURL)
	}
	c.PublicURL = strings.TrimRight(c.PublicURL, "/")
	if c.Mail == nil {
		return nil
	}
	c.mail, err = c.Mail.build(dir)
	if err != nil {
		return fmt.Errorf("mail: %w", err)
	}
	return nil
}

func (c *mailConfig) build(dir string) (*notify.Mail, error) {
	host, portText, _ := net.SplitHostPort(c.Server)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || host == "" || port == 0 {
		return nil, fmt.Errorf("server: %q is not a host and a port, such as smtp.example.org:587", c.Server)
	}
	if _, err := mail.ParseAddress(c.From); err != nil {
		return nil, fmt.Errorf("from: %q is not an email address", c.From)
	}
	m := &notify.Mail{Host: host, Port: int(port), From: c.From, User: c.User}
	m.Security = cmp.Or(c.Security, c.usualSecurity(host, m.Port))
	switch {
	case !slices.Contains([]notify.Security{notify.StartTLS, notify.TLS, notify.NoTLS}, m.Security):
		return nil, errors.New("security must be starttls, tls or none")
	case (c.User == "") != (c.PasswordFile == ""):
		return nil, errors.New("user and password_file go together")
	case c.User == "":
		return m, nil
	case m.Security == notify.NoTLS:
		return nil, errors.New("a password needs the security starttls or tls")
	}
	path := c.PasswordFile
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	m.Password, err = ReadToken(path)
	if err != nil {
		return nil, fmt.Errorf("password_file: %w", err)
	}
	return m, nil
}

func (c *mailConfig) usualSecurity(host string, port int) notify.Security {
	switch {
	case port == implicitTLSPort:
		return notify.TLS
	case c.User == "" && (host == "localhost" || net.ParseIP(host).IsLoopback()):
		return notify.NoTLS
	}
	return notify.StartTLS
}
