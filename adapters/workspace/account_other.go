//go:build !linux

package workspace

import "errors"

// asAccount calls a function if the account is this process's own. Only Linux lets one thread be another user.
func (a Account) asAccount(do func() error) error {
	if a.Credential != nil {
		return errors.ErrUnsupported
	}
	return do()
}
