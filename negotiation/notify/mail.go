package notify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wneessen/go-mail"
)

const mailTimeout = 30 * time.Second

// Security is how the connection to an SMTP server is protected.
type Security string

// The kinds of security.
const (
	StartTLS Security = "starttls"
	TLS      Security = "tls"
	NoTLS    Security = "none"
)

// Mail is the admin's SMTP server.
type Mail struct {
	Host     string
	Port     int
	Security Security
	// User is empty if the server wants no login.
	User, Password string
	From           string
}

type letter struct{ subject, body string }

func confirmation(client, service, code string) letter {
	return letter{
		subject: "Parley: confirm your address",
		body: fmt.Sprintf(`The client %q of the Parley at %s
wants to be told of its work at this address. If that is you, run this within a day:

  parley notify confirm %s

If it is not, do nothing, and you will not be told of that work.
`, plain(client), service, code),
	}
}

// send makes one attempt. The mail may be nil.
func (m *Mail) send(ctx context.Context, address string, l letter) error {
	if m == nil {
		return errors.New("the service no longer has an SMTP server")
	}
	msg := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if err := errors.Join(msg.From(m.From), msg.To(address)); err != nil {
		return err
	}
	msg.Subject(l.subject)
	msg.SetGenHeader("Auto-Submitted", "auto-generated") // so that nobody's absence is answered
	msg.SetBodyString(mail.TypeTextPlain, l.body)
	client, err := mail.NewClient(m.Host, m.options()...)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, mailTimeout)
	defer cancel()
	err = client.DialAndSendWithContext(ctx, msg)
	if msg.IsDelivered() { // a failure to say goodbye must not send it again
		return nil
	}
	return err
}

func (m *Mail) options() []mail.Option {
	options := []mail.Option{mail.WithPort(m.Port), mail.WithTimeout(mailTimeout)}
	switch m.Security {
	case StartTLS:
		options = append(options, mail.WithTLSPolicy(mail.TLSMandatory))
	case TLS:
		options = append(options, mail.WithSSL())
	case NoTLS:
		options = append(options, mail.WithTLSPolicy(mail.NoTLS))
	}
	if m.User != "" {
		options = append(options, mail.WithSMTPAuth(mail.SMTPAuthAutoDiscover), mail.WithUsername(m.User), mail.WithPassword(m.Password))
	}
	return options
}
