package cli

import (
	"context"
	"embed"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
)

var (
	//go:embed demo/workflow.json
	demoForecast []byte
	//go:embed demo/gauges
	demoGauges embed.FS
)

// tour is what the demo shows. It calls the service as any client would.
type tour struct {
	*console
	service     *client.Client
	stopPartner func()
	folder      string // stands for the user's own
}

func (t tour) give(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for _, act := range []func(context.Context) error{t.book, t.run, t.repair, t.lease} {
		if err := act(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t tour) say(text string) {
	if !t.json {
		fmt.Fprintf(t.out, "\n== %s\n\n", text)
	}
}

// await shows an agreement once it is as wanted.
func (t tour) await(ctx context.Context, status api.Status, err error, ready func(api.Status) bool) error {
	for ; err == nil && !ready(status); status, err = t.service.Get(ctx, status.ID) {
		if status.State.Final() {
			return fmt.Errorf("%s is %s: %s", status.Name, status.State, status.Problem)
		}
		time.Sleep(100 * time.Millisecond)
	}
	if err != nil || t.json {
		return err
	}
	return t.showAgreement(status, true)
}

func (t tour) book(ctx context.Context) error {
	t.say("A workflow is booked across three sites, all or nothing.")
	return t.showResult(t.service.Book(ctx, client.Offer{Document: demoForecast, Parameters: url.Values{"site": {"campus,national,gpu-lab"}}}))
}

func (t tour) run(ctx context.Context) error {
	t.say("Two job scripts run for real, on a file from your folder. The second moves up when the first ends early.")
	if err := os.CopyFS(t.folder, demoGauges); err != nil {
		return err
	}
	folder := filepath.Join(t.folder, "demo", "gauges")
	offer, err := t.offerOf(ctx, filepath.Join(folder, "check.yaml"))
	if err != nil {
		return err
	}
	status, err := t.service.Book(ctx, offer)
	if err := t.await(ctx, status, err, func(s api.Status) bool { return s.Progress == api.ProgressDone }); err != nil {
		return err
	}

	t.say("Their result is fetched.")
	files, err := client.Collect(t.service.Files(ctx, status.ID))
	if err != nil {
		return err
	}
	if err := t.fetch(ctx, fetcher{service: t.service, id: status.ID, folder: folder}, layOut(files)); err != nil {
		return err
	}
	report, err := os.ReadFile(filepath.Join(folder, "report.txt"))
	if !t.json {
		fmt.Fprintf(t.out, "report.txt: %s", report)
	}
	return err
}

// offerOf reads a request with its scripts, and uploads its inputs, as parley book does.
func (t tour) offerOf(ctx context.Context, path string) (client.Offer, error) {
	document, err := t.readFile(path)
	if err != nil {
		return client.Offer{}, err
	}
	offer := client.Offer{Parameters: url.Values{}}
	offer.Document, err = t.importHere(ctx, document, []string{path}, offer.Parameters)
	if err != nil {
		return offer, err
	}
	return t.withUploads(ctx, t.service, offer, filepath.Dir(path))
}

func (t tour) repair(ctx context.Context) error {
	t.say("A task is booked at a partner's Parley, where it would end first.")
	status, err := t.service.Book(ctx, client.Offer{Document: fmt.Appendf(nil, `{"name": "Archive", "flexible": true, "not_before": %q, "deadline": %q,
		"tasks": [{"name": "compress", "cores": 32, "runtime": "1h"}]}`, time.Now().Add(3*time.Hour).Format(time.RFC3339), time.Now().Add(6*time.Hour).Format(time.RFC3339))})
	if err := t.await(ctx, status, err, func(api.Status) bool { return true }); err != nil {
		return err
	}
	t.say("The partner fails. Parley notices, and repairs the plan before its deadline is at risk.")
	t.stopPartner()
	return t.await(ctx, status, nil, func(s api.Status) bool { return s.Tasks[0].Site != status.Tasks[0].Site })
}

func (t tour) lease(ctx context.Context) error {
	t.say("No site that is open to us has 200 cores. With a budget of 50.00, Parley leases them at auction.")
	for _, call := range [][2]string{
		{"/v1/accounts", `{"name": "admin"}`},
		{"/v1/accounts/admin/deposits", `{"amount": "500.00"}`},
		{"/v1/markets", `{"name": "spot", "mechanism": "combinatorial", "slots": 12, "repeat": true, "clearing": {"orders": 1}}`},
	} {
		if _, err := client.Do[jsontext.Value](ctx, t.service, "POST", call[0], nil, []byte(call[1])); err != nil {
			return err
		}
	}
	status, err := t.service.Book(ctx, client.Offer{Document: []byte(`{"name": "Ensemble", "budget": "50.00", "tasks": [{"name": "members", "cores": 200, "seconds": "2h"}]}`)})
	return t.await(ctx, status, err, func(s api.Status) bool { return s.State == api.Observed })
}
