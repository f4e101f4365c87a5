package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
)

// origin is who wanted a command.
type origin string

const (
	byService origin = "service"
	byExpiry  origin = "expiry"
	byClock   origin = "clock"
)

type auditLine struct {
	Time time.Time `json:"time"`
	By   origin    `json:"by"`
	wire.Request
	As      adapters.User         `json:"as,omitzero"`
	Skew    int64                 `json:"skew,omitzero"`
	DryRun  bool                  `json:"dry_run,omitzero"`
	Outcome string                `json:"outcome"`
	Held    *adapters.Reservation `json:"held,omitzero"`
	Error   string                `json:"error,omitzero"`
}

// audit opens the log for each line, so that it can be rotated at any time.
func (a *Agent) audit(line auditLine) error {
	line.Time = a.config.Now().UTC()
	line.As = a.config.Users[line.User.Name]
	line.Skew = a.skew.Load()
	line.DryRun = a.config.DryRun
	if len(line.Runs) > 0 && line.Runs[0] != nil {
		line.As = a.config.Users[line.Runs[0].User.Name]
	}
	text, err := json.Marshal(line)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(a.config.State, "audit.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		_, err = log.Write(append(text, '\n'))
		err = errors.Join(err, log.Close())
	}
	if err != nil {
		return fmt.Errorf("the agent's audit log: %w", err)
	}
	return nil
}
