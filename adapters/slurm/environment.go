package slurm

import (
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
)

var _ adapters.Environment = (*Cluster)(nil)

// The prefixes of the variables that sbatch, salloc and srun read.
var toolPrefixes = []string{"SBATCH", "SALLOC", "SLURM"}

// Environment implements adapters.Environment. Without a time limit, a job would not
// start if any later reservation on its node lay within the partition's default.
func (c *Cluster) Environment(r adapters.Reservation, user adapters.User) []api.Setting {
	minutes := defaultMinutes(r.Span, c.startDelay())
	partition := ""
	if len(c.config.Partitions) == 1 {
		partition = c.config.Partitions[0]
	}
	if l := c.layout.Load(); l != nil {
		if offering := l.offering(r.Hosts...); len(offering) > 0 {
			partition = offering[0].name
			minutes = min(minutes, l.mostMinutes(l.limits(user, offering[0])))
		}
	}
	all := c.settings(r.Name, partition, user)
	for _, tool := range toolPrefixes {
		all = append(all, api.Setting{Name: tool + "_TIMELIMIT", Value: fmt.Sprint(minutes)})
	}
	return all
}

// settings returns the variables that send a user's jobs into a reservation.
func (c *Cluster) settings(reservation, partition string, user adapters.User) []api.Setting {
	var all []api.Setting
	for _, tool := range toolPrefixes {
		all = append(all,
			api.Setting{Name: tool + "_RESERVATION", Value: reservation},
			api.Setting{Name: tool + "_ACCOUNT", Value: user.Account},
			api.Setting{Name: tool + "_QOS", Value: user.QOS},
			api.Setting{Name: tool + "_PARTITION", Value: partition})
	}
	all = append(all, api.Setting{Name: "SLURM_CONF", Value: c.config.Conf})
	return slices.DeleteFunc(all, func(s api.Setting) bool { return s.Value == "" })
}
