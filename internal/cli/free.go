package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/metasched/workflow/importer"
)

const (
	freeDays    = 7
	stepsPerDay = 8
	// maxFits is how many times are listed at which a block fits.
	maxFits = 3
)

// freeTime is what parley free finds.
type freeTime struct {
	From  time.Time  `json:"from"`
	Step  int64      `json:"step"` // seconds
	Sites []freeSite `json:"sites"`
}

type freeSite struct {
	Name     string `json:"name"`
	Unit     string `json:"unit"`
	Capacity int64  `json:"capacity"`
	// Free is how much is free throughout each step.
	Free []int64 `json:"free"`
	// Fits has the first starts at which the block fits, one after the other. If there is none, Refusal says why.
	Fits    []time.Time `json:"fits,omitempty"`
	Refusal string      `json:"refusal,omitempty"`
}

func (c *console) freeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "free",
		Short:   "Draw what is free at each site in the next week, and when a block would fit",
		Example: "  parley free\n  parley free --nodes 4 --for \"2 hours\"",
		Args:    cobra.NoArgs,
	}
	block := url.Values{}
	for _, p := range importer.Parameters {
		if slices.Contains([]string{"nodes", "cores", "gpus", "memory", "for", "site"}, p.Name) {
			cmd.Flags().Var(parameter{block, p.Name, string(p.Kind)}, p.Name, strings.NewReplacer("each task", "the block").Replace(usageOf(p)))
		}
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		free, err := findFreeTime(cmd.Context(), block)
		if err != nil {
			return err
		}
		return show(c, free, c.drawFreeTime)
	}
	return cmd
}

func findFreeTime(ctx context.Context, block url.Values) (freeTime, error) {
	options, err := importer.ParseOptions(block)
	if err != nil {
		return freeTime{}, err
	}
	block.Del("site")
	if len(block) > 0 && options.For == 0 {
		block.Set("for", "1h")
	}
	now := time.Now()
	week := url.Values{
		"from":  {now.Format(time.RFC3339)},
		"to":    {now.Add(freeDays * 24 * time.Hour).Format(time.RFC3339)},
		"steps": {strconv.Itoa(freeDays * stepsPerDay)},
	}
	calendar, err := client.Do[api.Calendar](ctx, connect(), http.MethodGet, "/v1/calendar", week, nil)
	if err != nil {
		return freeTime{}, err
	}
	for _, name := range options.Sites {
		if !slices.ContainsFunc(calendar.Sites, func(row api.SiteCalendar) bool { return row.Name == name }) {
			return freeTime{}, agreement.UnknownSite.In("site", "there is no site %.60q", name)
		}
	}
	free := freeTime{From: calendar.From, Step: calendar.Step}
	for _, row := range calendar.Sites {
		if len(options.Sites) > 0 && !slices.Contains(options.Sites, row.Name) {
			continue
		}
		site := freeSite{Name: row.Name, Unit: row.Unit, Capacity: row.Capacity}
		for _, taken := range row.Taken {
			site.Free = append(site.Free, max(0, row.Capacity-taken))
		}
		if err := site.findFits(ctx, block); err != nil {
			return free, err
		}
		free.Sites = append(free.Sites, site)
	}
	return free, nil
}

// findFits quotes the block again and again, each time after the end of the last. The site's policy and queue thus count.
func (s *freeSite) findFits(ctx context.Context, block url.Values) error {
	query := maps.Clone(block)
	query.Set("site", s.Name)
	for len(block) > 0 && len(s.Fits) < maxFits {
		quote, err := connect().Quote(ctx, client.Offer{Parameters: query})
		if problem, refused := errors.AsType[*agreement.Problem](err); refused {
			if len(s.Fits) == 0 {
				s.Refusal = strings.TrimPrefix(problem.Detail, problem.Place+": ")
			}
			return nil
		}
		if err != nil {
			return err
		}
		s.Fits = append(s.Fits, quote.Start)
		query.Set("not_before", quote.End.Format(time.RFC3339))
	}
	return nil
}

// dayAxis names each day above its first mark. A mark belongs to the day that has its middle.
func dayAxis(from time.Time, step time.Duration) string {
	dayOf := func(mark int) string { return from.Add(time.Duration(mark)*step + step/2).Format("Mon") }
	var axis strings.Builder
	for mark := range freeDays * stepsPerDay {
		switch day := dayOf(mark); {
		case mark == 0 && day == dayOf(len(day)): // there is room for today's name
			axis.WriteString(day)
		case mark > 0 && day != dayOf(mark-1):
			axis.WriteString(strings.Repeat(" ", mark-axis.Len()) + "|" + day)
		}
	}
	return axis.String()
}

func (c *console) drawFreeTime(free freeTime) {
	fmt.Fprintf(c.out, "What is free in the week from %s:\n\n", messageTime(free.From.Truncate(time.Minute)))
	t := newTable(c.out, "SITE", "SIZE", dayAxis(free.From.Local(), time.Duration(free.Step)*time.Second))
	for _, site := range free.Sites {
		var bar strings.Builder
		for _, amount := range site.Free {
			bar.WriteRune(levelOf(float64(amount) / math.Max(1, float64(site.Capacity))))
		}
		t.row(site.Name, describeAmounts(api.Amounts{site.Unit: site.Capacity}), bar.String())
	}
	t.flush()
	fmt.Fprintf(c.out, "\n%c all is free   %c half is free   %c nothing is free\n", levelOf(1), levelOf(0.5), levelOf(0))
	fmt.Fprintf(c.out, "Each mark covers %s, and shows what is free for all of that time. Each | starts a day.\n", api.FormatLength(free.Step))
	if !slices.ContainsFunc(free.Sites, func(s freeSite) bool { return s.Fits != nil || s.Refusal != "" }) {
		fmt.Fprintln(c.out, "A site's policy may allow less. To see when your work could start, give its size and --for.")
		return
	}
	fmt.Fprintln(c.out)
	t = newTable(c.out, "SITE", "IT COULD START AT")
	for _, site := range free.Sites {
		var times []string
		for _, start := range site.Fits {
			times = append(times, start.Local().Format("Mon 02 Jan 15:04"))
		}
		t.row(site.Name, cmp.Or(strings.Join(times, ", "), localTimes(site.Refusal)))
	}
	t.flush()
}
