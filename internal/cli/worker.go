package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"parley.example/parley/adapters/agent"
	"parley.example/parley/adapters/builtin"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/app"
	"parley.example/parley/internal/egress"
	"parley.example/parley/metasched/workflow/importer"
	"parley.example/parley/registry/team"
	"parley.example/parley/registry/team/worker"
)

// workerFlags are those that need more than storing.
type workerFlags struct {
	term, weights, pricing, state string
	leastWage                     *api.Money
	addresses, accounts           []string
}

func (c *console) workerCommand() *cobra.Command {
	w := &worker.Worker{}
	f := &workerFlags{}
	cmd := &cobra.Command{
		Use: "worker", Short: "Offer this machine to the teams, and work for the best", Args: cobra.NoArgs,
		Example: "  parley worker --allow alice,bob --run-as alice=guest1,bob=guest2 --hours 23:50-08:15 --zone Europe/Warsaw --for 7d --min-wage 0.20",
	}
	flags := cmd.Flags()
	m := &w.Terms.Machine
	host, _ := os.Hostname() // the flag is there for when this fails
	flags.StringVar(&w.Terms.Name, "name", host, "the machine's name")
	flags.Int64Var(&m.CPUs, "cpus", int64(runtime.NumCPU()), "the processors on offer")
	flags.Float64Var(&m.GHz, "ghz", 1, "their speed")
	flags.Int64Var(&m.MemoryMB, "memory-mb", 0, "the memory on offer")
	flags.Float64Var(&m.DiskGB, "disk-gb", 0, "the disk on offer")
	flags.StringSliceVar(&m.Software, "software", nil, "what is installed")
	flags.StringVar(&w.Terms.Hours, "hours", "", "work only in these hours of each day, such as 23:50-08:15")
	flags.StringVar(&w.Terms.Zone, "zone", "", "the time zone of the hours")
	flags.StringVar(&f.term, "for", "7d", "how long to join for")
	flags.BoolVar(&w.Renew, "renew", false, "extend the agreement again and again")
	moneyFlag(cmd, "min-wage", "the least `amount` for an hour", &f.leastWage)
	flags.StringSliceVar(&w.Terms.Allow, "allow", nil, "the clients whose programs may run here, or * for anyone's")
	flags.StringSliceVar(&f.accounts, "run-as", nil, "the account for each, as CLIENT=ACCOUNT; for one client, just the account")
	flags.StringSliceVar(&f.addresses, "allow-address", nil, "where their files may be staged from and to")
	flags.StringSliceVar(&w.Only, "team", nil, "ask only these teams")
	flags.StringSliceVar(&w.Distrust, "distrust", nil, "never ask these teams")
	flags.Float64Var(&w.MinReputation, "min-reputation", 0.25, "never ask a team with less")
	flags.StringVar(&f.weights, "weights", "wage=2,reputation=1,smallness=0", "how much each criterion counts")
	flags.StringVar(&f.pricing, "pricing", "", "a `program` that prices applicants while this machine leads")
	flags.StringVar(&f.state, "state", "", "the `folder` for the records of its runs")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("allow"), cmd.MarkFlagRequired("run-as")))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := errors.Join(f.read(w), f.equip(w)); err != nil {
			return badInput{err}
		}
		lock, err := f.lockState(w.Terms.Name)
		if err != nil {
			return err
		}
		defer lock.Close()
		trust, _ := serviceTLS() // no command starts if it fails
		web, err := agent.NewWeb(serviceURL(), "", serviceToken(), trust)
		if err != nil {
			return badInput{fmt.Errorf("PARLEY_URL: %w", err)}
		}
		w.Service = connect()
		w.Log = c.logger(slog.LevelInfo)
		w.Channel = func(id string) agent.Service { return web.ForMember(id) }
		return w.Run(cmd.Context())
	}
	return cmd
}

func (f *workerFlags) read(w *worker.Worker) (err error) {
	w.Term, err = importer.ParseLength(f.term)
	if err != nil {
		return fmt.Errorf("--for: %w", err)
	}
	w.Weights, err = team.ParseWeights(f.weights, worker.DefaultWeights())
	if err != nil {
		return err
	}
	w.LeastWage = *cmp.Or(f.leastWage, new(api.Money))
	if f.pricing != "" {
		if _, err := exec.LookPath(f.pricing); err != nil { // while it led, nobody could join
			return fmt.Errorf("--pricing: %w", err)
		}
		w.Pricing = func(ctx context.Context, rates api.Rates, applicant api.Membership) (api.Money, error) {
			return priceBy(ctx, f.pricing, wire.Pricing{Rates: rates, Applicant: applicant})
		}
	}
	for _, names := range [][]string{w.Terms.Allow, w.Terms.Machine.Software, w.Only, w.Distrust, f.accounts} {
		for i := range names {
			names[i] = strings.TrimSpace(names[i])
		}
	}
	if len(w.Terms.Allow) == 0 || slices.Contains(w.Terms.Allow, "") || len(f.accounts) == 0 {
		return errors.New("--allow and --run-as cannot have an empty name")
	}
	w.Accounts, err = worker.ParseAccounts(w.Terms.Allow, f.accounts)
	if err != nil {
		return fmt.Errorf("--run-as: %w", err)
	}
	_, err = team.Shifts(w.Terms, 0, 0)
	return err
}

func priceBy(ctx context.Context, program string, question wire.Pricing) (api.Money, error) {
	text, err := json.Marshal(question)
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Stdin = bytes.NewReader(text)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return 0, err
	}
	return api.ParseMoney(strings.TrimSpace(string(out)))
}

// equip gives the worker an executor whose runs end with it.
func (f *workerFlags) equip(w *worker.Worker) error {
	self, err := os.Executable()
	data, noData := app.DefaultDataDir()
	allowed, badAddress := egress.NewList(f.addresses)
	for _, account := range w.Accounts {
		_, noAccount := workspace.Lookup(account)
		err = errors.Join(err, noAccount)
	}
	if f.state == "" {
		f.state = filepath.Join(data, "workers", w.Terms.Name)
		err = errors.Join(err, noData)
	}
	state, badState := filepath.Abs(f.state)
	w.Executor = &builtin.Executor{
		State:      state,
		Supervisor: []string{self, app.SuperviseCommand},
		Web:        allowed.Client(http.DefaultTransport),
		Tethered:   true,
	}
	return errors.Join(err, badAddress, badState)
}

// lockState keeps out a second worker, which would take the first one's membership for its own.
func (f *workerFlags) lockState(name string) (*os.File, error) {
	if err := os.MkdirAll(f.state, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.Open(f.state)
	if err == nil && syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, errors.Join(fmt.Errorf("a worker runs in %s already: stop it, or give this one another --name than %s", f.state, name), folder.Close())
	}
	return folder, err
}
