package command

import (
	"context"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/passwd"
)

// Check implements adapters.Checker.
func (b Book) Check(ctx context.Context, users []adapters.User) []adapters.Finding {
	return append(b.Desk.Examine(ctx), CheckUsers(users)...)
}

// Found returns the first line of a tool's output as a finding, or else its error.
func Found(subject, output string, err error) adapters.Finding {
	if err != nil {
		return adapters.Finding{Subject: subject, Detail: err.Error(), Failed: true}
	}
	line, _, _ := strings.Cut(strings.TrimSpace(output), "\n")
	return adapters.Finding{Subject: subject, Detail: line}
}

// CheckUsers says of each user whether this machine knows it.
func CheckUsers(users []adapters.User) (all []adapters.Finding) {
	for _, u := range users {
		if u.Name == "" && u.Class() {
			continue
		}
		finding := adapters.Finding{Subject: "user " + u.Name, Detail: "known to this machine"}
		if _, err := passwd.Lookup(u.Name); err != nil {
			finding.Detail = err.Error()
			finding.Failed = true
		}
		all = append(all, finding)
	}
	return all
}
