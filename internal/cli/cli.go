// Package cli is the parley command. It holds no rules of its own: each command
// calls the service, and words the answer for people.
package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/app"
	"parley.example/parley/internal/egress"
)

// Exit statuses.
const (
	exitFailed     = 1
	exitBadInput   = 2
	exitDoesNotFit = 3
)

// console is what all commands share.
type console struct {
	in       io.Reader
	out, err io.Writer
	json     bool
	started  bool // the arguments were understood, so an error is not one of usage
	wroteXML bool // the user's own file is XML, so a path into it means something to them
	// unnamedTask is the name that Parley gave to the task, if the user gave it none.
	unnamedTask string
	wroteScript bool // the user's own file is a job script, so a bag is their job array
}

// Main runs the command line and returns its exit status.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c := &console{in: os.Stdin, out: os.Stdout, err: os.Stderr}
	root := c.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !c.started {
		fmt.Fprintf(c.err, "parley: %v\nUsage: %s\nSee %s --help.\n", err, command.UseLine(), command.CommandPath())
		return exitBadInput
	}
	return c.report(err, command)
}

func (c *console) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "parley",
		Short: "Book workflows across sites, all or nothing",
		Long: "Parley turns \"these resources, in this order, by this time\" into reservations that are real at every site or at none.\n\n" +
			"PARLEY_URL and PARLEY_TOKEN name the service. PARLEY_CA_FILE is an authority to trust, PARLEY_CERT_FILE and PARLEY_KEY_FILE\n" +
			"are a certificate to present, and PARLEY_GROUP is a group to act for.\n\nExit status: 0 done, 1 failed, 2 wrong usage or bad input, 3 does not fit.",
		Example:       "  parley demo\n  parley book --cores 2 --for 1h",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			c.started = true
			if _, err := serviceTLS(); err != nil {
				return badInput{err}
			}
			return nil
		},
	}
	root.PersistentFlags().BoolVar(&c.json, "json", false, "print what the service returns, as JSON")
	root.AddCommand(
		c.demoCommand(), c.serveCommand(), c.consoleCommand(), c.agentCommand(), c.conformanceCommand(),
		c.quoteCommand(), c.bookCommand(), c.convertCommand(),
		c.runCommand(), c.envCommand(), c.logsCommand(), c.fetchCommand(), c.tasksCommand(), c.applicationCommand(),
		superviseCommand(), pilotCommand(), c.helperCommand(), c.folderHelperCommand(),
		c.holdCommand(), c.negotiateCommand(), c.acceptCommand(), c.extendCommand(), c.changeCommand(),
		c.listCommand(), c.showCommand(), c.cancelCommand(), c.sitesCommand(), c.freeCommand(), c.usageCommand(), c.tokenCommand(), c.whoamiCommand(), c.auditCommand(),
		c.watchCommand(), c.notifyCommand(), c.webhookCommand(), c.measureCommand(), c.violationsCommand(), c.assessmentsCommand(),
		c.templateCommand(), c.siteCommand(),
		c.backupCommand(), c.restoreCommand(), c.fsckCommand(),
		c.marketCommand(), c.accountCommand(), c.simulateCommand(),
		c.registryCommand(), c.teamCommand(), c.workerCommand(),
		c.benchCommand(), c.spinCommand(), c.meteredCommand(), c.versionCommand(),
	)
	illustrate(root)
	sortByTopic(root)
	acceptNames(root)
	completeFromService(root)
	return root
}

// groupCommand returns a command that only holds others.
func groupCommand(name, short string, members ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return badInput{fmt.Errorf("%s needs a subcommand: see %s --help", name, cmd.CommandPath())}
	}}
	group.AddCommand(members...)
	return group
}

// badInput marks an error that the user can mend in what they typed.
type badInput struct{ error }

// report prints a command's error, if there is one, and returns the exit status.
func (c *console) report(err error, command *cobra.Command) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	c.complain(c.describeError(err, command))
	if _, ok := errors.AsType[badInput](err); ok {
		return exitBadInput
	}
	if errors.Is(err, errNotCompliant) {
		return exitDoesNotFit
	}
	problem := problemOf(err)
	if problem == nil {
		return exitFailed
	}
	if c.json {
		_ = printJSON(c.out, problem) // the status matters more
	} else if problem.Alternative != nil {
		fmt.Fprintln(c.out, "The nearest that fits:")
		c.drawSchedule(problem.Alternative.Plan, false)
	}
	if advice := adviceOn(problem, command); advice != "" && !c.json {
		fmt.Fprintln(c.err, advice)
	}
	switch problem.Status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return exitBadInput
	case http.StatusConflict:
		return exitDoesNotFit
	}
	return exitFailed
}

// describeError words any error of a command.
func (c *console) describeError(err error, command *cobra.Command) string {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Sprintf("the certificate of %s is from an unknown authority: set PARLEY_CA_FILE to that authority's certificate", serviceURL())
	}
	if unreachable, ok := errors.AsType[*url.Error](err); ok {
		if !strings.Contains(serviceURL(), "://") {
			return fmt.Sprintf("PARLEY_URL is %q: it must start with https:// or http://", serviceURL())
		}
		return fmt.Sprintf("cannot reach the service at %s: %v\nStart one with \"parley serve\", or set PARLEY_URL", serviceURL(), egress.Explain(unreachable.Err))
	}
	// A command may have put words of its own around a refusal, and those must not be lost.
	if problem := problemOf(err); problem != nil && problem.Detail == err.Error() {
		return c.describeRefusal(problem, command)
	}
	return localTimes(err.Error())
}

// complain prints a message of one or more lines to standard error.
func (c *console) complain(message string) {
	for line := range strings.Lines("parley: " + message) {
		fmt.Fprintln(c.err, printable(strings.TrimSuffix(line, "\n")))
	}
}

func printJSON[T any](w io.Writer, value T) error {
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s\n", text)
	return err
}

// show prints a value as JSON if that was asked for, and otherwise with draw.
func show[T any](c *console, value T, draw func(T)) error {
	if c.json {
		return printJSON(c.out, value)
	}
	draw(value)
	return nil
}

const defaultURL = "http://" + app.DefaultAddress

func serviceURL() string { return cmp.Or(os.Getenv("PARLEY_URL"), defaultURL) }

var serviceTLS = sync.OnceValues(func() (*tls.Config, error) {
	return client.TLS{CAFile: os.Getenv("PARLEY_CA_FILE"), CertFile: os.Getenv("PARLEY_CERT_FILE"), KeyFile: os.Getenv("PARLEY_KEY_FILE")}.Load()
})

func connect() *client.Client {
	trust, _ := serviceTLS() // no command starts if it fails
	service := client.New(serviceURL(), serviceToken()).UseTLS(trust)
	if group := strings.TrimSpace(os.Getenv("PARLEY_GROUP")); group != "" {
		service.Header.Set(client.GroupHeader, group)
	}
	return service
}

// serviceToken returns the token to send. The admin's, in the default data
// folder, is only ever sent to this machine.
func serviceToken() string {
	address := serviceURL()
	token := strings.TrimSpace(os.Getenv("PARLEY_TOKEN"))
	if parsed, err := url.Parse(address); token+os.Getenv("PARLEY_CERT_FILE") == "" && err == nil && isLoopback(parsed.Hostname()) {
		if dir, err := app.DefaultDataDir(); err == nil {
			token, _ = app.ReadToken(app.TokenFile(dir)) // without one, the service says what to do
		}
	}
	return token
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
