package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"
	"time"

	"parley.example/parley/adapters/command"
)

const (
	// slurmClients is how many clients book at once. More gain nothing, since Slurm's controller
	// books under one lock.
	slurmClients  = 4
	slurmMeasured = 100
	// MaxSlurmBooked leaves room for the measured reservations under Slurm's limit of 9,999.
	MaxSlurmBooked = 9_800
)

// Slurm is a throw-away cluster of 1,024 nodes or more.
type Slurm struct {
	tools command.Runner
	user  string
}

// OpenSlurm returns the cluster that a slurm.conf describes. It refuses one with
// jobs or reservations, which somebody may be using.
func OpenSlurm(ctx context.Context, conf string) (*Slurm, error) {
	me, err := user.Current()
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(conf); err != nil { // the tools would wait a minute for it
		return nil, err
	}
	s := &Slurm{command.Runner{Env: append(os.Environ(), "SLURM_CONF="+conf, "TZ=UTC0")}, me.Username}
	for kind, field := range map[string]string{"reservation": "ReservationName=", "job": "JobId="} {
		out, err := s.tools.Run(ctx, "scontrol", "-o", "show", kind)
		if err != nil {
			return nil, err
		}
		if strings.Contains(out, field) {
			return nil, fmt.Errorf("the cluster has a %s: give one that nobody uses", kind)
		}
	}
	return s, nil
}

// Measure books one-hour reservations of 8 nodes, 100 to an hour, and then times
// more of 4 nodes, spread over those hours. It deletes them all afterwards.
func (s *Slurm) Measure(ctx context.Context, booked int) (Agreements, error) {
	tomorrow := time.Now().UTC().Add(24 * time.Hour).Truncate(time.Hour)
	made := make([]bool, booked+slurmMeasured)
	name := func(i int) string { return fmt.Sprint("ReservationName=bench", i) }
	lasting := context.WithoutCancel(ctx) // a create that is cut short could not be undone
	create := func(ctx context.Context, i, hour, nodes int) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		_, err := s.tools.Run(lasting, "scontrol", "create", "reservation", name(i), "Users="+s.user, "Duration=60", fmt.Sprint("NodeCnt=", nodes),
			"StartTime="+tomorrow.Add(time.Duration(hour)*time.Hour).Format("2006-01-02T15:04:05"))
		made[i] = err == nil
		return err
	}
	result := Agreements{System: "slurm, by scontrol", Booked: booked}
	_, err := drive(ctx, slurmClients, booked, func(ctx context.Context, i int) error { return create(ctx, i, i/100, 8) })
	if err == nil {
		hours := booked/100 + 2
		result.Rate, err = drive(ctx, slurmClients, slurmMeasured, func(ctx context.Context, i int) error { return create(ctx, booked+i, i%hours, 4) })
	}
	_, undone := drive(lasting, slurmClients, len(made), func(ctx context.Context, i int) (err error) {
		if made[i] {
			_, err = s.tools.Run(ctx, "scontrol", "delete", name(i))
		}
		return err
	})
	return result, errors.Join(err, undone)
}
