//go:build !linux

package workspace

import "errors"

// As calls a function if the account is this process's own. Only Linux lets one thread be another user.
func (a Account) As(do func() error) error {
	if a.Credential != nil {
		return errors.ErrUnsupported
	}
	return do()
}
