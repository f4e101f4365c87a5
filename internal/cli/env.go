package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
)

// envFormats writes an environment in each engine's own terms.
var envFormats = map[string]func(io.Writer, api.Environment){
	"sh": func(w io.Writer, env api.Environment) {
		for _, v := range usable(env.Variables) {
			fmt.Fprintf(w, "export %s='%s'\n", v.Name, strings.ReplaceAll(v.Value, "'", `'\''`))
		}
	},
	// A profile's config.yaml, for Snakemake 8 and later.
	"snakemake": writeSnakemakeProfile,
	"snakemake7": func(w io.Writer, env api.Environment) {
		cores := env.Task.Resources[api.Cores]
		if options := slurmOptions(env); options != "" {
			fmt.Fprintf(w, "cluster: %s\ncluster-cancel: scancel\njobs: %d\n", strconv.Quote("sbatch --parsable --cpus-per-task={threads} "+options), cores)
		} else {
			fmt.Fprintf(w, "cores: %d\n", cores)
		}
	},
	// A file for nextflow -c.
	"nextflow": func(w io.Writer, env api.Environment) {
		cores := env.Task.Resources[api.Cores]
		if options := slurmOptions(env); options != "" {
			fmt.Fprintf(w, "process.executor = 'slurm'\nprocess.clusterOptions = '%s'\nexecutor.queueSize = %d\n", options, cores)
		} else {
			fmt.Fprintf(w, "process.executor = 'local'\nexecutor.cpus = %d\n", cores)
		}
	},
}

// writeSnakemakeProfile writes the settings of Snakemake's executor plugin for Slurm. It
// passes a partition and an account of its own, which would override sbatch's variables.
func writeSnakemakeProfile(w io.Writer, env api.Environment) {
	cores := env.Task.Resources[api.Cores]
	sbatch := map[string]string{}
	for _, v := range env.Variables {
		if name, ok := strings.CutPrefix(v.Name, "SBATCH_"); ok {
			sbatch[name] = v.Value
		}
	}
	if sbatch["RESERVATION"] == "" {
		fmt.Fprintf(w, "cores: %d\n", cores)
		return
	}
	text := func(key, variable string) {
		if value := sbatch[variable]; value != "" {
			fmt.Fprintf(w, "%s: %q\n", key, value)
		}
	}
	fmt.Fprintf(w, "executor: slurm\njobs: %d\n", cores)
	text("slurm-reservation", "RESERVATION")
	text("slurm-qos", "QOS")
	fmt.Fprintf(w, "default-resources:\n  runtime: %s\n", sbatch["TIMELIMIT"])
	text("  slurm_partition", "PARTITION")
	text("  slurm_account", "ACCOUNT")
}

// slurmOptions returns sbatch's options for the environment, whose values are plain words.
func slurmOptions(env api.Environment) string {
	var options []string
	for _, v := range env.Variables {
		name, ok := strings.CutPrefix(v.Name, "SBATCH_")
		if name == "TIMELIMIT" {
			name = "TIME"
		}
		if ok {
			options = append(options, "--"+strings.ToLower(name)+"="+v.Value)
		}
	}
	return strings.Join(options, " ")
}

func (c *console) envCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "env ID",
		Short:   "Print the settings that send a workflow engine's jobs into a reservation",
		Example: "  eval \"$(parley env " + sampleID + ")\"\n  parley env " + sampleID + " --format nextflow > parley.config",
		Args:    cobra.ExactArgs(1),
	}
	e, format := c.newEngine(cmd), cmd.Flags().String("format", "sh", "sh, snakemake (8 and later), snakemake7 or nextflow")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		write := envFormats[*format]
		if write == nil {
			return badInput{fmt.Errorf("there is no format %q: use sh, snakemake, snakemake7 or nextflow", *format)}
		}
		env, err := connect().Environment(cmd.Context(), args[0], e.site, e.task)
		if err != nil {
			return err
		}
		return show(c, env, func(env api.Environment) { write(c.out, env) })
	}
	return cmd
}
