package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
	"parley.example/parley/registry"
	"parley.example/parley/registry/ontology"
)

func (c *console) findCommand() *cobra.Command {
	var (
		q               registry.Query
		lot             registry.Lot
		file            string
		inputs, outputs []string
		cmd             *cobra.Command
	)
	lotFlags := []string{"nodes", "cpus", "ghz", "memory-mb", "disk-gb", "quantity", "price"}
	cmd = routeCommand(c, "find WHAT", "Find markets, providers, consumers, services, applications or teams, best first",
		sending(at("POST", "/v1/registry/queries", nil), func(args []string) (*registry.Query, error) {
			err := readJSONFile(c, file, &q)
			q.Find = registry.Target(args[0])
			q.Inputs = withClasses(q.Inputs, inputs)
			q.Outputs = withClasses(q.Outputs, outputs)
			switch {
			case !slices.ContainsFunc(lotFlags, cmd.Flags().Changed):
			case q.Request != nil || q.Offer != nil:
				err = fmt.Errorf("%s has an order already: put the resources there, or in flags", file)
			case q.Find == registry.Consumers:
				q.Offer = &registry.Order{Lot: lot}
			default:
				q.Request = &registry.Order{Lot: lot}
			}
			return &q, err
		}), c.drawAnswer)
	cmd.Example = "  parley registry find providers --cpus 8 --price 2.50\n  parley registry find markets --query athens.json --peers\n" +
		"  parley registry find services --input ComputeNode --output HardwareResource"
	flags := cmd.Flags()
	r := &lot.Resource
	for i, into := range []*registry.Amount{&r.Nodes, &r.CPUs, &r.GHz, &r.MemoryMB, &r.DiskGB, &lot.Quantity} {
		flags.Float64Var(&into.Min, lotFlags[i], 0, "at least this `number`; when finding consumers, what you have")
	}
	moneyFlag(cmd, "price", "the most for one resource and one hour; when finding consumers, the least", &lot.Price)
	flags.StringVar(&file, "query", "", "a JSON `file` with any constraints")
	flags.StringVar(&q.Like, "like", "", "match the offer or request with this `id`")
	flags.StringVar(&q.Name, "name", "", "only what has this name")
	flags.StringArrayVar(&inputs, "input", nil, "a `type` that you can give a service")
	flags.StringArrayVar(&outputs, "output", nil, "a `type` that you want of a service")
	flags.IntVar(&q.Limit, "limit", 0, "the most matches (default 10)")
	flags.BoolVar(&q.Peers, "peers", false, "ask other Parleys too")
	return cmd
}

func withClasses(classes []ontology.Class, names []string) []ontology.Class {
	for _, name := range names {
		classes = append(classes, ontology.Class(name))
	}
	return classes
}

func (c *console) drawAnswer(answer registry.Answer) {
	for _, silence := range answer.Unanswered {
		fmt.Fprintln(c.err, "No answer from", printable(silence))
	}
	if len(answer.Items) == 0 {
		fmt.Fprintln(c.out, "Nothing matches.")
		return
	}
	t := newTable(c.out, "SCORE", "ID", "OWNER", "URL", "WHAT")
	for _, m := range answer.Items {
		what := describeAdvertisement(&m.Advertisement)
		if m.Degree != "" {
			what = fmt.Sprintf("%s: %s (%s)", m.Name, m.Operation, m.Degree)
		}
		t.row(fmt.Sprintf("%.3f", m.Score), m.ID, m.Owner, cmp.Or(m.URL, m.Origin, "-"), what)
	}
	t.flush()
}

func describeAdvertisement(a *registry.Advertisement) string {
	lots, connective := a.Lots()
	var parts, described []string
	for _, l := range lots {
		described = append(described, describeLot(l))
	}
	parts = append(parts, a.Name, strings.Join(described, " "+strings.ToUpper(connective)+" "))
	if a.Market != nil {
		parts = append(parts, strings.TrimSpace(a.Market.Mechanism+" market "+a.Market.Location))
	}
	if a.Needs != nil {
		parts = append(parts, "needs "+describeLot(registry.Lot{Resource: *a.Needs}))
	}
	for _, op := range a.Operations {
		parts = append(parts, fmt.Sprintf("%s(%s) gives %s", op.Name, joined(op.Inputs, ", "), cmp.Or(joined(op.Outputs, ", "), "nothing")))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

func describeLot(l registry.Lot) string {
	var words []string
	amount := func(a registry.Amount, unit string) {
		if a.Max != nil {
			words = append(words, fmt.Sprintf("%.10g to %.10g %s", a.Min, *a.Max, unit))
		} else if a.Min > 0 {
			words = append(words, fmt.Sprintf("%.10g %s", a.Min, unit))
		}
	}
	r := l.Resource
	if r.Type != "" {
		words = append(words, r.Type.Local())
	}
	amount(r.Nodes, "nodes")
	amount(r.CPUs, "CPUs")
	amount(r.GHz, "GHz")
	amount(r.MemoryMB, "MB")
	amount(r.Disks, "disks")
	amount(r.DiskGB, "GB")
	words = append(words, r.Software...)
	amount(l.Quantity, "of them")
	if !l.From.IsZero() {
		words = append(words, "from "+fullTime(l.From))
	}
	if *cmp.Or(l.Price, new(api.Money)) > 0 {
		words = append(words, "at "+l.Price.String())
	}
	return strings.Join(words, ", ")
}
