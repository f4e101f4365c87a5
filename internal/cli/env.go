package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/agreement/api"
)

// target is a reservation, as the tools of its site are pointed at it.
type target struct {
	api.Environment
	scheduler string // the name of its site's adapter
}

const (
	builtinSite = "builtin"
	slurmSite   = "slurm"
)

func newTarget(env api.Environment) target {
	// The site's slurm.conf is of use only if this machine has it too.
	env.Variables = slices.DeleteFunc(env.Variables, func(s api.Setting) bool {
		if s.Name != "SLURM_CONF" {
			return false
		}
		_, err := os.Stat(s.Value)
		return err != nil
	})
	t := target{Environment: env}
	t.scheduler = t.variable(adapters.SchedulerVariable)
	switch {
	case t.variable("SBATCH_RESERVATION") != "":
		t.scheduler = slurmSite
	case t.scheduler == "": // only a scheduler is named
		t.scheduler = builtinSite
	}
	return t
}

func (t target) variable(name string) string {
	for _, v := range t.Variables {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

func (t target) cores() int64 { return t.Task.Resources[api.Cores] }

// submission is how a job is sent into a reservation.
type submission struct {
	tool, options string
	executor      string // Nextflow's name for the scheduler
}

// submission returns an error for a site that takes no jobs from its users' own tools.
func (t target) submission() (submission, error) {
	name := t.Task.Reservation
	switch {
	case t.scheduler == slurmSite:
		return submission{"sbatch", t.slurmOptions(), "slurm"}, nil
	case command.Plain(name) != nil: // the site chose the name, and a shell will read it
	case t.scheduler == "pbs":
		queue, _, _ := strings.Cut(name, ".")
		return submission{"qsub", "-q " + queue, "pbspro"}, nil
	case t.scheduler == "gridengine":
		return submission{"qsub", "-ar " + name, "sge"}, nil
	case t.scheduler == "oar":
		return submission{"oarsub", "-t inner=" + name, "oar"}, nil
	}
	return submission{}, badInput{fmt.Errorf("no setting sends work to %s, so it would run on this machine: "+
		"use the reservation %q with that site's own tools, or book the command as a program", t.Task.Site, t.Task.Reservation)}
}

// slurmOptions returns sbatch's options for the environment, whose values are plain words.
func (t target) slurmOptions() string {
	var options []string
	for _, option := range [][2]string{{"RESERVATION", "reservation"}, {"ACCOUNT", "account"}, {"QOS", "qos"}, {"PARTITION", "partition"}, {"TIMELIMIT", "time"}} {
		if value := t.variable("SBATCH_" + option[0]); value != "" {
			options = append(options, "--"+option[1]+"="+value)
		}
	}
	return strings.Join(options, " ")
}

// envFormats writes a target in each engine's own terms. The submission is zero at a built-in site.
var envFormats = map[string]func(io.Writer, target, submission){
	"sh": writeShell, "snakemake": writeSnakemake8, "snakemake7": writeSnakemake7, "nextflow": writeNextflow, "parsl": writeParsl,
}

// writeShell adds a function for a tool that no variable points at a reservation.
func writeShell(w io.Writer, t target, s submission) {
	for _, v := range t.Variables {
		fmt.Fprintf(w, "export %s='%s'\n", v.Name, strings.ReplaceAll(v.Value, "'", `'\''`))
	}
	if s.tool != "" && t.scheduler != slurmSite {
		fmt.Fprintf(w, "%s() { command %[1]s %s \"$@\"; }\n", s.tool, s.options)
	}
}

// writeSnakemake7 writes a profile's config.yaml.
func writeSnakemake7(w io.Writer, t target, s submission) {
	switch t.scheduler {
	case builtinSite:
		fmt.Fprintf(w, "cores: %d\n", t.cores())
		return
	case slurmSite:
		// A rule that states no memory gets the cluster's default.
		const sbatch = "sbatch --parsable --cpus-per-task={threads} $([ {resources.mem_mb} = 0 ] || echo --mem={resources.mem_mb}) "
		fmt.Fprintf(w, "cluster: %s\ncluster-cancel: scancel\ndefault-resources: [mem_mb=0]\n", strconv.Quote(sbatch+s.options))
	default:
		fmt.Fprintf(w, "cluster: %s\n", strconv.Quote(s.tool+" "+s.options))
	}
	fmt.Fprintf(w, "jobs: %d\n", t.cores())
}

// writeSnakemake8 writes a profile's config.yaml. The Slurm plugin passes a partition
// and an account of its own choice unless it is given them.
func writeSnakemake8(w io.Writer, t target, s submission) {
	switch t.scheduler {
	case builtinSite:
		fmt.Fprintf(w, "cores: %d\n", t.cores())
	case slurmSite:
		fmt.Fprintf(w, "executor: slurm\njobs: %d\nslurm-init-seconds-before-status-checks: 10\n", t.cores())
		t.writeSet(w, "slurm-reservation: %q\n", "SBATCH_RESERVATION")
		t.writeSet(w, "slurm-qos: %q\n", "SBATCH_QOS")
		var defaults strings.Builder
		// Snakemake evaluates these as Python, in which a partition named all would be a function.
		t.writeSet(&defaults, "  slurm_partition: \"'%s'\"\n", "SBATCH_PARTITION")
		t.writeSet(&defaults, "  slurm_account: \"'%s'\"\n", "SBATCH_ACCOUNT")
		t.writeSet(&defaults, "  runtime: %s\n", "SBATCH_TIMELIMIT")
		if defaults.Len() > 0 {
			fmt.Fprint(w, "default-resources:\n", defaults.String())
		}
	default:
		fmt.Fprintf(w, "executor: cluster-generic\ncluster-generic-submit-cmd: %q\njobs: %d\n", s.tool+" "+s.options, t.cores())
	}
}

// writeSet writes a line with a variable's value, if it is set.
func (t target) writeSet(w io.Writer, format, name string) {
	if value := t.variable(name); value != "" {
		fmt.Fprintf(w, format, value)
	}
}

// writeNextflow writes a file for nextflow -c.
func writeNextflow(w io.Writer, t target, s submission) {
	if t.scheduler == builtinSite {
		fmt.Fprintf(w, "process.executor = 'local'\nexecutor.cpus = %d\n", t.cores())
		return
	}
	// As an option of sbatch, the time limit would override a process's own.
	s.options = strings.TrimSuffix(s.options, " --time="+t.variable("SBATCH_TIMELIMIT"))
	t.writeSet(w, "process.time = '%sm'\n", "SBATCH_TIMELIMIT")
	fmt.Fprintf(w, "process.executor = '%s'\nprocess.clusterOptions = '%s'\nexecutor.queueSize = %d\n", s.executor, s.options, t.cores())
}

// writeParsl writes a Python module whose config has one pilot job take the whole reservation.
func writeParsl(w io.Writer, t target, s submission) {
	provider := "LocalProvider()"
	workers := t.cores()
	if t.scheduler == slurmSite {
		size := fmt.Sprintf("cores_per_node=%d, exclusive=False", t.cores())
		if nodes := t.Task.Resources[api.Nodes]; nodes > 0 {
			size = fmt.Sprintf("nodes_per_block=%d, exclusive=True, launcher=SrunLauncher()", nodes)
			workers = max(1, workers/nodes)
		}
		// These come after the provider's own time limit, and so override it.
		if gpus := t.Task.Resources[adapters.GPUs]; gpus > 0 {
			s.options += fmt.Sprint(" --gpus=", gpus)
		}
		provider = fmt.Sprintf("SlurmProvider(\n        %s,\n        scheduler_options=%q,\n    )", size, "#SBATCH "+s.options)
	}
	fmt.Fprintf(w, `from parsl.addresses import address_by_hostname
from parsl.config import Config
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import LocalProvider, SlurmProvider

config = Config(executors=[HighThroughputExecutor(
    address=address_by_hostname(),
    max_workers_per_node=%d,
    provider=%s,
)])
`, workers, provider)
}

// choose returns the reservation that the flags name. Of a series that is the next date, and it says so.
func (e *engine) choose(ctx context.Context) (target, error) {
	env, err := e.service.Environment(ctx, e.id, e.site, e.task)
	if err != nil {
		return target{}, err
	}
	if env.Task.Service != "" && env.Task.Name != e.task {
		e.tell(fmt.Sprintf("using the next date, %s; --task chooses another", env.Task.Name))
	}
	return newTarget(env), nil
}

func (c *console) envCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "env ID",
		Short:   "Print the settings that send a workflow engine's jobs into a reservation",
		Example: "  eval \"$(parley env " + sampleID + ")\"\n  parley env " + sampleID + " --format nextflow > parley.config",
		Args:    cobra.ExactArgs(1),
	}
	e := c.newEngine(cmd)
	format := cmd.Flags().String("format", "sh", "sh, snakemake (8 and later), snakemake7, nextflow or parsl")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		write := envFormats[*format]
		if write == nil {
			return badInput{fmt.Errorf("there is no format %q: use sh, snakemake, snakemake7, nextflow or parsl", *format)}
		}
		e.service = connect()
		e.id = args[0]
		t, err := e.choose(cmd.Context())
		if err != nil {
			return err
		}
		if *format == "parsl" && t.scheduler != builtinSite && t.scheduler != slurmSite {
			return badInput{fmt.Errorf("settings for Parsl are for Slurm and built-in sites, and %s is neither", t.Task.Site)}
		}
		var s submission
		// JSON only states what is reserved, and so is given for any site.
		if t.scheduler != builtinSite && !c.json {
			s, err = t.submission()
			if err != nil {
				return err
			}
		}
		return show(c, t.Environment, func(api.Environment) { write(c.out, t, s) })
	}
	return cmd
}
