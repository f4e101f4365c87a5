package system

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"golang.org/x/sync/errgroup"

	"parley.example/parley/internal/testenv"
)

const largeSites = `sites:
  - {name: a, adapter: builtin, nodes: 1000, cores_per_node: 64}
  - {name: b, adapter: builtin, nodes: 1000, cores_per_node: 64}
  - {name: c, adapter: builtin, nodes: 1000, cores_per_node: 64}
  - {name: d, adapter: builtin, nodes: 1000, cores_per_node: 64}
`

// timeDrawing loads a page afresh, and reports the time from the start of that to the frame after an element shows.
func timeDrawing(b *testing.B, s *service, page, selector string) {
	tab, total := s.browse(), 0.0
	for b.Loop() {
		tab.do(chromedp.Navigate("about:blank"), chromedp.Navigate(s.url+"/#/"+page))
		tab.await(selector, "", "await new Promise(requestAnimationFrame); window.drawn = performance.now()")
		total += evaluate[float64](tab, "window.drawn")
	}
	b.ReportMetric(total/float64(b.N), "ms/draw")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkConsoleCalendar draws 100,000 bookings, all in sight and all the viewer's, which is the most work.
// Those to come are agreements of their own. Those that have ended are read from the store.
func BenchmarkConsoleCalendar(b *testing.B) {
	const bookings = 100_000
	b.Run("coming", func(b *testing.B) {
		s, random := serve(b, largeSites), rand.New(rand.NewPCG(1, 1))
		var clients errgroup.Group
		clients.SetLimit(32)
		for i := range bookings {
			start := time.Now().UTC().Add(time.Hour + time.Duration(random.IntN(18*3600))*time.Second).Format(time.RFC3339)
			path := fmt.Sprintf("/v1/agreements?name=run-%d&site=%c&cores=%d&for=%d&not_before=%s", i, 'a'+i%4, 1+random.IntN(32), 60+random.IntN(7200), start)
			clients.Go(func() error {
				if status, answer := s.call("POST", path, "", "Accept:application/json"); status != http.StatusCreated {
					return fmt.Errorf("%d %s", status, answer)
				}
				return nil
			})
		}
		if err := clients.Wait(); err != nil {
			b.Fatal(err)
		}
		timeDrawing(b, s, "calendar", ".booking")
	})
	b.Run("ended", func(b *testing.B) {
		s, tasks := serve(b, largeSites), make([]string, 1000)
		for i := range tasks {
			tasks[i] = fmt.Sprintf(`{"name": "t%d", "seconds": 2, "sites": ["%c"]}`, i, 'a'+i%4)
		}
		for range bookings / len(tasks) {
			s.must("POST", "/v1/agreements", `{"tasks": [`+strings.Join(tasks, ",")+`]}`)
		}
		testenv.Eventually(b, "all have ended", func() bool {
			_, live := s.call("GET", "/v1/agreements?live=true", "", "Accept:application/json")
			return strings.Contains(string(live), `"items":[]`)
		})
		timeDrawing(b, s, "calendar", ".booking")
	})
}

// BenchmarkConsoleAgreement draws the page of 2,000 tasks, each of which waits for up to three others.
func BenchmarkConsoleAgreement(b *testing.B) {
	s, random, tasks := serve(b, largeSites), rand.New(rand.NewPCG(1, 1)), make([]string, 2000)
	for i := range tasks {
		var after []string
		for _, back := range random.Perm(min(i, 100))[:min(i, 3)] {
			after = append(after, fmt.Sprintf(`"t%d"`, i-1-back))
		}
		tasks[i] = fmt.Sprintf(`{"name": "t%d", "cores": %d, "seconds": %d, "after": [%s]}`, i, 1+random.IntN(64), 600+random.IntN(3000), strings.Join(after, ","))
	}
	booked := s.status("book", testenv.Write(b, b.TempDir(), "large.json", `{"tasks": [`+strings.Join(tasks, ",")+`]}`))
	timeDrawing(b, s, "agreements/"+booked.ID, "main:has(.timeline .arrow) tbody tr")
}
