package egress

import (
	"errors"
	"net"
	"os"
)

// unanswered is a connection that could not be made. Its words are for people.
type unanswered struct {
	error
	cause error
}

func (u unanswered) Error() string { return "its address does not answer (" + u.cause.Error() + ")" }
func (u unanswered) Unwrap() error { return u.error }

// Explain words a failure to connect for people. It returns any other error as it is.
func Explain(err error) error {
	dial, ok := errors.AsType[*net.OpError](err)
	if !ok || dial.Op != "dial" {
		return err
	}
	if call, ok := errors.AsType[*os.SyscallError](dial.Err); ok {
		return unanswered{err, call.Err}
	}
	return unanswered{err, dial.Err}
}
