package testenv

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// SMTP is a mail server on loopback that keeps all that it is sent.
type SMTP struct {
	Address string
	t       testing.TB
	maildir string
	command []string
	process *exec.Cmd
}

// Letter is an email as its reader sees it.
type Letter struct {
	Header        mail.Header
	Subject, Body string
}

// StartSMTP starts aiosmtpd.
func StartSMTP(t testing.TB) *SMTP {
	t.Helper()
	return startSMTP(t, Program(t, "aiosmtpd"))
}

// withLogin is aiosmtpd's own command, for a server that takes mail only from one user.
const withLogin = `
import functools, sys
from aiosmtpd import main, smtp
login = tuple(word.encode() for word in sys.argv[1:3])
def check(server, session, envelope, mechanism, given):
    return smtp.AuthResult(success=(given.login, given.password) == login, handled=False)
main.SMTP = functools.partial(smtp.SMTP, auth_required=True, authenticator=check)
main.main(sys.argv[3:])
`

// StartSecureSMTP starts aiosmtpd, which takes mail only after STARTTLS and a login.
func StartSecureSMTP(t testing.TB, authority *Authority, user, password string) *SMTP {
	t.Helper()
	python := filepath.Join(filepath.Dir(Program(t, "aiosmtpd")), "python3")
	cert, key := authority.Issue("mail")
	return startSMTP(t, python, "-c", withLogin, user, password, "--tlscert", cert, "--tlskey", key)
}

func startSMTP(t testing.TB, command ...string) *SMTP {
	t.Helper()
	s := &SMTP{Address: FreeAddress(t), t: t, maildir: filepath.Join(t.TempDir(), "mail"), command: command}
	s.Start()
	t.Cleanup(s.Stop)
	return s
}

// Start starts a server that was stopped.
func (s *SMTP) Start() {
	s.t.Helper()
	arguments := slices.Concat(s.command[1:], []string{"--nosetuid", "--listen", s.Address, "--class", "aiosmtpd.handlers.Mailbox", s.maildir})
	s.process = exec.CommandContext(s.t.Context(), s.command[0], arguments...)
	if err := s.process.Start(); err != nil {
		s.t.Fatal(err)
	}
	Eventually(s.t, "the mail server listens", func() bool {
		connection, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", s.Address)
		return err == nil && connection.Close() == nil
	})
}

// Stop kills the server.
func (s *SMTP) Stop() {
	_ = s.process.Process.Kill() // it may have been killed already
	_ = s.process.Wait()
}

// Take returns the letters to an address that have arrived since the last call.
func (s *SMTP) Take(address string) []Letter {
	s.t.Helper()
	var letters []Letter
	paths, _ := filepath.Glob(filepath.Join(s.maildir, "new", "*")) // the pattern is sound
	for _, path := range paths {
		letter := s.read(path)
		if letter.Header.Get("X-RcptTo") != address {
			continue
		}
		letters = append(letters, letter)
		if err := os.Remove(path); err != nil {
			s.t.Fatal(err)
		}
	}
	return letters
}

// Await returns the next letter to an address, and fails the test if several have come.
func (s *SMTP) Await(address string) Letter {
	s.t.Helper()
	var letters []Letter
	Eventually(s.t, "a letter to "+address+" arrives", func() bool {
		letters = s.Take(address)
		return len(letters) > 0
	})
	if len(letters) > 1 {
		s.t.Fatalf("%d letters have come: %v", len(letters), letters)
	}
	return letters[0]
}

func (s *SMTP) read(path string) Letter {
	s.t.Helper()
	message, err := mail.ReadMessage(bytes.NewReader(Read(s.t, path)))
	if err != nil {
		s.t.Fatal(err)
	}
	subject, subjectErr := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
	body, bodyErr := io.ReadAll(quotedprintable.NewReader(message.Body))
	if err := errors.Join(subjectErr, bodyErr); err != nil {
		s.t.Fatal(err)
	}
	return Letter{Header: message.Header, Subject: subject, Body: string(body)}
}
