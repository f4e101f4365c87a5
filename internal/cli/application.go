package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/metasched/standby"
	"parley.example/parley/metasched/workflow/importer"
)

func (c *console) applicationCommand() *cobra.Command {
	return groupCommand("app", "Publish applications, and run them on demand within a bound",
		routeCommand(c, "publish FILE", "Publish an application, or replace one of yours", func(args []string) (errand, error) {
			return putNamed(c, args[0], "/v1/applications/", func(a *standby.Application) string { return a.Name })
		}, c.drawApplication),
		routeCommand(c, "list", "List the applications that you may use", at("GET", "/v1/applications", nil), func(page api.Page[*standby.Application]) {
			for _, a := range page.Items {
				c.drawApplication(a)
			}
		}),
		routeCommand(c, "show NAME", "Show an application", at("GET", "/v1/applications/{}", nil), c.drawApplication),
		routeCommand(c, "withdraw NAME", "Withdraw an application; its agreements run their course", at("DELETE", "/v1/applications/{}", nil), c.drawApplication),
		c.standbyCommand("quote", "Say how a standby would be provided, and hold nothing", func(ctx context.Context, offer client.Offer) error {
			return c.showResult(connect().Quote(ctx, offer))
		}),
		c.standbyCommand("book", "Agree on a standby", func(ctx context.Context, offer client.Offer) error {
			return c.showResult(connect().Book(ctx, offer))
		}),
		c.standbyCommand("offer", "Print the offer for a standby, as for \"parley negotiate -\"", func(_ context.Context, offer client.Offer) error {
			_, err := c.out.Write(offer.Document)
			return err
		}),
		c.triggerCommand(),
		listCommandOf(c, "runs ID", "List a standby's runs and their verdicts", (*client.Client).Runs, c.drawRuns),
		routeCommand(c, "status ID RUN", "Show a run and its milestones", atRun("GET"), c.drawRun),
		routeCommand(c, "stop ID RUN", "Terminate a run", atRun("DELETE"), c.drawRun),
		&cobra.Command{Use: "output ID RUN", Short: "Print what a run has printed", Args: cobra.ExactArgs(2), RunE: func(cmd *cobra.Command, args []string) error {
			number, err := strconv.Atoi(args[1])
			if err != nil {
				return badInput{fmt.Errorf("%q is not the number of a run", args[1])}
			}
			return c.printOutput(cmd.Context(), args[0], number)
		}},
	)
}

func (c *console) showResult(status api.Status, err error) error {
	if err != nil {
		return err
	}
	return c.showAgreement(status, false)
}

func atRun(method string) func([]string) (errand, error) {
	return func(args []string) (errand, error) {
		return at(method, "/v1/agreements/{}/runs/"+url.PathEscape(args[1]), nil)(args)
	}
}

// putNamed returns the call that stores a JSON file under the name that it gives itself.
func putNamed[T any](c *console, path, collection string, name func(*T) string) (errand, error) {
	data, err := c.readFile(path)
	if err != nil {
		return errand{}, err
	}
	data = xmltree.WithoutBOM(data)
	var value T
	if err := json.Unmarshal(data, &value, json.RejectUnknownMembers(true)); err != nil {
		return errand{}, importer.JSONFault(data, err)
	}
	if name(&value) == "" {
		return errand{}, badInput{fmt.Errorf("%s needs a name", path)}
	}
	return errand{method: "PUT", path: collection + url.PathEscape(name(&value)), body: data}, nil
}

func (c *console) standbyCommand(name, short string, send func(context.Context, client.Offer) error) *cobra.Command {
	var terms standby.Terms
	var window time.Duration
	cmd := &cobra.Command{
		Use:     name + " NAME",
		Short:   short,
		Args:    cobra.ExactArgs(1),
		Example: "  parley app " + name + " efit --within 30s --quality 200 --for 8h",
	}
	flags := cmd.Flags()
	for flag, into := range map[string]*int64{"from": &terms.From, "until": &terms.Until} {
		flags.Func(flag, "runs may be triggered "+flag+" this `time`", func(text string) error {
			text, err := resolveTime(text, time.Now())
			if err != nil {
				return err
			}
			t, err := agreement.ParseTime(text)
			*into = t.Time.Unix()
			if err != nil {
				return err
			}
			if !t.Zoned {
				return errors.New("it has no time zone: add Z or an offset")
			}
			return nil
		})
	}
	flags.Func("for", "the `length` of the window, in place of --until", func(text string) (err error) {
		window, err = importer.ParseLength(text)
		return err
	})
	flags.Func("within", "each run ends within this `length` of its trigger", func(text string) error {
		bound, err := importer.ParseLength(text)
		terms.Within = bound.Seconds()
		return err
	})
	flags.Int64Var(&terms.Quality, "quality", 0, "the least quality")
	flags.StringVar((*string)(&terms.Redundancy), "redundancy", "", "hold a second site too, as a backup or a replica")
	moneyFlag(cmd, "budget", "the most that it may cost, as an `amount`", &terms.Budget)
	cmd.MarkFlagsOneRequired("for", "until")
	cmd.MarkFlagsMutuallyExclusive("for", "until")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if window > 0 {
			terms.Until = max(terms.From, time.Now().Unix()) + int64(math.Ceil(window.Seconds()))
		}
		offer, err := terms.Offer(args[0], args[0])
		if err != nil {
			return err
		}
		return send(cmd.Context(), client.Offer{Document: offer.XML()})
	}
	return cmd
}

func (c *console) triggerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run ID [NAME=VALUE...]", Short: "Trigger a run of a standby", Args: cobra.MinimumNArgs(1),
		Example: "  parley app run $ID shot=4711 --wait",
	}
	wait := cmd.Flags().Bool("wait", false, "wait for its end, print its output, and fail unless it succeeds")
	key := cmd.Flags().String("key", "", "a `text` with which repeating the command begins no second run")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		values := map[string]string{}
		service := connect()
		for _, arg := range args[1:] {
			name, value, ok := strings.Cut(arg, "=")
			values[name] = value
			if !ok {
				return badInput{fmt.Errorf("%q is not NAME=VALUE", arg)}
			}
		}
		run, err := service.Trigger(cmd.Context(), args[0], *key, values)
		if err != nil {
			return err
		}
		if !*wait {
			return show(c, run, c.drawRun)
		}
		if run.Outside != "" {
			fmt.Fprintln(c.err, "parley: the run is outside the guarantee:", run.Outside)
		}
		run, err = service.AwaitRun(cmd.Context(), args[0], run.Number)
		if err != nil {
			return err
		}
		if !c.json {
			if err := c.printOutput(cmd.Context(), args[0], run.Number); err != nil {
				return err
			}
			c.out = c.err // so that the output stands alone
		}
		if err := show(c, run, c.drawRun); err != nil {
			return err
		}
		if run.Phase != api.Succeeded {
			return exitStatus(exitFailed)
		}
		return nil
	}
	return cmd
}

func (c *console) printOutput(ctx context.Context, id string, number int) error {
	text, err := connect().RunOutput(ctx, id, number)
	if err != nil {
		return err
	}
	_, err = c.out.Write(text)
	return err
}

func (c *console) drawApplication(a *standby.Application) {
	fmt.Fprintln(c.out, printable(strings.TrimSuffix(fmt.Sprintf("%s, by %s: %s", a.Name, a.Owner, a.Description), ": ")))
	t := newTable(c.out, "  CONFIGURATION", "SITE", "CORES", "SECONDS", "QUALITY")
	for _, conf := range a.Configurations {
		t.row("  "+conf.Name, conf.Site, fmt.Sprint(conf.Cores), fmt.Sprint(conf.Seconds), fmt.Sprint(conf.Quality, " ", a.Quality))
	}
	t.flush()
	for _, p := range a.Parameters {
		facts := append([]string{p.Type}, p.Choices...)
		if p.Min != nil {
			facts = append(facts, fmt.Sprint("from ", *p.Min))
		}
		if p.Max != nil {
			facts = append(facts, fmt.Sprint("up to ", *p.Max))
		}
		if p.Default != nil {
			facts = append(facts, "by default "+string(*p.Default))
		}
		fmt.Fprintln(c.out, printable(strings.TrimRight(fmt.Sprintf("  Parameter %s (%s) %s", p.Name, strings.Join(facts, ", "), p.Description), " ")))
	}
}

func (c *console) drawRuns(runs []api.Run) {
	t := newTable(c.out, "RUN", "TRIGGERED", "PHASE", "SITE", "TOOK", "VERDICT", "")
	for _, r := range runs {
		took := "-"
		if !r.Ended.IsZero() {
			took = fmt.Sprintf("%.2f s", r.Ended.Sub(r.Triggered).Seconds())
		}
		if r.Outside != "" {
			r.Cause = strings.TrimSpace("outside the guarantee: " + r.Outside + " " + r.Cause)
		}
		t.row(strconv.Itoa(r.Number), fullTime(r.Triggered), string(r.Phase), r.Site, took, string(r.Verdict), r.Cause)
	}
	t.flush()
}

func (c *console) drawRun(r api.Run) {
	c.drawRuns([]api.Run{r})
	for _, m := range r.Milestones {
		fmt.Fprintln(c.out, map[bool]string{true: "[x]", false: "[ ]"}[m.Reached], printable(m.Name))
	}
}
