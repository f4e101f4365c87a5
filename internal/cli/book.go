package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/metasched/bag"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/metasched/workflow/importer"
)

const formats = "FILE is a job script for sbatch or qsub, a request in YAML or JSON, a WS-Agreement offer, JSDL, WfFormat,\n" +
	"Pegasus DAX or YAML, a DAGMan file or the output of snakemake --d3dag, gzipped or not; - is standard input.\n" +
	"Flags override the file. With no file, they describe one block, which runs any command after --."

// commandTask is the name of the task that runs a command given after "--".
const commandTask = "task"

// parameter is a flag that is passed on as the query parameter of the same name.
type parameter struct {
	query      url.Values
	name, kind string
}

func (p parameter) String() string { return "" }
func (p parameter) Type() string   { return p.kind }

func (p parameter) Set(value string) (err error) {
	if p.kind == string(importer.Time) {
		value, err = resolveTime(value, time.Now())
	}
	p.query.Add(p.name, value)
	return err
}

// offerFlags adds the flags that describe or amend an offer.
func offerFlags(flags *pflag.FlagSet) url.Values {
	query := url.Values{}
	for _, p := range slices.Concat(importer.Parameters, localParameters) {
		name := strings.ReplaceAll(p.Name, "_", "-")
		if p.Kind == importer.Switch {
			switchFlag(flags, query, name, p.Meaning)
		} else {
			flags.Var(parameter{query, p.Name, string(p.Kind)}, name, usageOf(p))
		}
	}
	return query
}

// localParameters name what only the command line reads.
var localParameters = []importer.Parameter{
	{Name: "runtimes", Kind: "SOURCE", Meaning: "measured runtimes: an earlier agreement, a table, a Nextflow trace or Snakemake benchmarks", Repeats: true},
	{Name: "bag", Kind: "FILE", Meaning: "run the task once for each row of this CSV file, with {COLUMN} in its command"},
}

func usageOf(p importer.Parameter) string {
	switch last := len(p.Values) - 1; {
	case last > 0:
		return fmt.Sprintf("%s: %s or %s", p.Meaning, strings.Join(p.Values[:last], ", "), p.Values[last])
	case p.Repeats:
		return p.Meaning + "; may be repeated"
	case p.Kind == importer.Time:
		return p.Meaning + ": " + timeExamples
	}
	return p.Meaning
}

// switchFlag adds a flag that takes no value, and sets a parameter to true.
func switchFlag(flags *pflag.FlagSet, query url.Values, name, usage string) {
	flags.VarPF(parameter{query, strings.ReplaceAll(name, "-", "_"), "bool"}, name, "", usage).NoOptDefVal = "true"
}

// readFile reads a document from a file or, for "-", from standard input.
func (c *console) readFile(path string) ([]byte, error) {
	source, err := c.open(path)
	if err != nil {
		return nil, badInput{err}
	}
	defer source.Close()
	data, err := importer.Read(source)
	if err != nil {
		return data, err
	}
	if len(data) == 0 {
		return data, agreement.Malformed.In(path, "the document is empty")
	}
	return data, nil
}

func (c *console) readOffer(cmd *cobra.Command, args []string, query url.Values) (offer client.Offer, err error) {
	offer.Parameters = query
	switch {
	case cmd.ArgsLenAtDash() == 0 && len(args) > 0:
		offer.Document, err = commandRequest(args)
		c.unnamedTask = commandTask
		args = nil
	case len(args) > 0:
		offer.Document, err = c.readFile(args[0])
	case !query.Has("for"):
		err = badInput{errors.New("give a file, or say how long with --for")}
	default:
		c.unnamedTask = importer.BlockTask
	}
	if err != nil {
		return offer, err
	}
	c.wroteXML = importer.IsXML(offer.Document)
	c.wroteScript = importer.IsJobScript(offer.Document)
	if zone := localZone(); query.Has("every") && !query.Has("zone") && zone != "" {
		query.Set("zone", zone)
	}
	offer.Document, err = c.importHere(cmd.Context(), offer.Document, args, query)
	if err != nil {
		return offer, err
	}
	if query.Has("bag") {
		offer.Document, err = c.withTable(offer.Document, query)
		if err != nil {
			return offer, err
		}
	}
	var service *client.Client
	if cmd.Name() != "quote" && cmd.Name() != "convert" {
		service = connect()
	}
	return c.withUploads(cmd.Context(), service, offer, requestFolder(cmd, args))
}

// fileOrCommand accepts one file, or a command after "--", or a job script with its arguments after "--".
func fileOrCommand(cmd *cobra.Command, args []string) error {
	if dash := cmd.ArgsLenAtDash(); dash == 0 || dash == 1 {
		return nil
	}
	return cobra.MaximumNArgs(1)(cmd, args)
}

// offerCommand returns a command that sends an offer and draws the schedule.
func (c *console) offerCommand(cmd *cobra.Command, send func(context.Context, client.Offer) (api.Status, error)) *cobra.Command {
	query := offerFlags(cmd.Flags())
	all := allFlag(cmd)
	cmd.Long = cmd.Short + ".\n\n" + formats
	cmd.Args = fileOrCommand
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		offer, err := c.readOffer(cmd, args, query)
		if err != nil {
			return err
		}
		stop := c.spin("Planning")
		status, err := send(cmd.Context(), offer)
		stop()
		if err != nil {
			return err
		}
		return c.showAgreement(status, *all)
	}
	return cmd
}

func (c *console) quoteCommand() *cobra.Command {
	return c.offerCommand(&cobra.Command{
		Use:     "quote [FILE]",
		Short:   "Say when and where a workflow would run, and hold nothing",
		Example: "  parley quote workflow.json\n  parley quote --nodes 8 --for 3h --by +2d",
	}, func(ctx context.Context, offer client.Offer) (api.Status, error) {
		return connect().Quote(ctx, offer)
	})
}

func (c *console) bookCommand() *cobra.Command {
	var orLater, pending bool
	cmd := &cobra.Command{
		Use:     "book [FILE]",
		Short:   "Reserve a workflow at all of its sites, or at none",
		Example: "  parley book model.sbatch --by +12h\n  parley book montage.json.gz --by 2031-03-03T18:00:00Z\n  parley book --cores 64 --for 90m --site alpha",
	}
	c.offerCommand(cmd, func(ctx context.Context, offer client.Offer) (api.Status, error) {
		service := connect()
		if pending {
			return service.Submit(ctx, offer)
		}
		status, err := service.Book(ctx, offer)
		if problem, ok := errors.AsType[*agreement.Problem](err); ok && orLater && problem.Alternative != nil {
			c.complain(c.describeRefusal(problem, cmd) + "\nBooking the nearest that fits instead.")
			return service.Book(ctx, client.Offer{Document: []byte(problem.Alternative.Offer)})
		}
		return status, err
	})
	cmd.Flags().BoolVar(&orLater, "or-later", false, "if the deadline cannot be met, book the earliest that can")
	cmd.Flags().BoolVar(&pending, "pending", false, "return at once, and have it decided in the background")
	cmd.MarkFlagsMutuallyExclusive("or-later", "pending")
	return cmd
}

func (c *console) convertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "convert [FILE]",
		Short:   "Print the WS-Agreement offer that book would make",
		Long:    "Print the WS-Agreement offer that book would make. It needs no service.\n\n" + formats,
		Example: "  parley convert montage.dax --default-runtime 60s > offer.xml",
		Args:    fileOrCommand,
	}
	query := offerFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source, err := c.readOffer(cmd, args, query)
		if err != nil {
			return err
		}
		options, err := importer.ParseOptions(query)
		if err != nil {
			return err
		}
		offer, err := importer.Import(source.Document, options)
		if err != nil {
			return err
		}
		if agreement.BagTerm(offer.Terms) != nil {
			_, err = bag.Read(offer)
		} else if len(workflow.ChoicePoints(offer)) == 0 {
			_, err = workflow.Read(offer, workflow.Selection{Origin: time.Now().Unix()})
		}
		if err != nil {
			return err
		}
		for _, note := range offer.Context.Notes {
			fmt.Fprintln(c.err, "note:", printable(note))
		}
		root := offer.Root().Copy()
		xmltree.Indent(root)
		type converted struct {
			Offer string `json:"offer"`
		}
		return show(c, converted{string(xmltree.Write(root))}, func(v converted) { fmt.Fprint(c.out, v.Offer) })
	}
	return cmd
}

// open opens a file, or standard input for "-".
func (c *console) open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(c.in), nil
	}
	return os.Open(path)
}
