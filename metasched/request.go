package metasched

import (
	"errors"
	"fmt"
	"slices"

	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/placement"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

// offerReader turns an offer into a request for the planner, and refuses what no plan could
// serve. It reads the store and the sites, and changes neither.
type offerReader struct {
	config  Config
	sites   *sites.Directory
	tenants map[string]Tenant // the Provider's own map
}

// request is a placement request, with what its commit needs besides.
type request struct {
	placement.Request
	record *negotiation.Record
	blocks []timetable.Block // what the workflow was made of, if it is a tenant's
	// hasFiles is set if any reading declares files, and uploads has the checksums of those that the client sent.
	hasFiles bool
	uploads  []string
}

// newRequest returns a request of some kind that has no workflow yet. Prior is nil for a new agreement.
func (reader *offerReader) newRequest(kind placement.Kind, record *negotiation.Record, prior *timetable.Timetable) *request {
	r := &request{record: record, Request: placement.Request{Kind: kind, ID: record.ID, Client: record.Owner}}
	if record.Hold != nil {
		r.HeldUntil = reader.config.Now().Unix() + negotiation.MaxHoldSeconds
	}
	if prior != nil {
		r.Prior = &placement.Prior{Timetable: prior, Reservation: reader.findReservation}
		r.Account = prior.Account
	}
	return r
}

// findReservation returns nil if the store has no such reservation, or has failed. A
// store that has failed takes no more writes, so nothing comes of the placement then.
func (reader *offerReader) findReservation(site, key string) *sites.Reservation {
	r, _ := reader.sites.Reservation(site, key)
	return r
}

// requestOf returns the request for what a client asks: a new agreement, or new terms for a live one.
func (reader *offerReader) requestOf(asked negotiation.Request) (*request, error) {
	if asked.Prior == nil {
		r := reader.newRequest(placement.New, asked.Record, nil)
		r.Abandoned = asked.Abandoned
		return r, nil
	}
	// A quote does not have the agreement's turn, so this must not be the cached timetable.
	prior, err := timetable.Load(reader.config.Store, asked.Record.ID)
	if err != nil {
		return nil, err
	}
	if err := reader.link(asked.Record, prior); err != nil {
		return nil, err
	}
	r := reader.newRequest(placement.Renegotiate, asked.Record, prior)
	r.Abandoned = asked.Abandoned
	return r, reader.checkSettled(prior)
}

// checkSettled refuses to change an agreement while a site may hold either of two claims for it.
func (reader *offerReader) checkSettled(table *timetable.Timetable) error {
	for _, key := range table.ForeignKeys() {
		r, err := reader.sites.Reservation(table.Share(key).Site, key)
		if err != nil {
			return err
		}
		if r.Pending != nil && !reader.sites.Fault(r.Site, key, nil).Certain {
			return agreement.Unavailable.In("site "+r.Site, "it has not yet confirmed an earlier change")
		}
	}
	return nil
}

// offerRequest returns the request for an offer that describes a workflow.
func (reader *offerReader) offerRequest(asked negotiation.Request) (*request, error) {
	effort, err := plan.ParseEffort(asked.Offer.Context.Effort)
	if err != nil {
		return nil, agreement.Invalid.In("effort", "%v", err)
	}
	r, err := reader.requestOf(asked)
	if err != nil {
		return nil, err
	}
	r.Offer = asked.Offer
	r.Effort = effort
	r.Options = workflow.ChoicePoints(asked.Offer)
	r.Selection = workflow.Selection{Origin: reader.config.Now().Unix()}
	r.Read = func(offer *agreement.Document, selection workflow.Selection) (placement.Reading, error) {
		return reader.read(r, offer, selection)
	}
	if r.Prior != nil {
		was := r.Prior.Selection
		r.Selection = workflow.Selection{Origin: was.Origin, Skipped: was.Skipped, Standing: was.Standing}
		// New terms keep the earlier choices, unless they offer different ones.
		if slices.Equal(r.Options, workflow.ChoicePoints(asked.Prior)) {
			r.Options = nil
			r.Selection.Choices = was.Choices
		}
	}
	if len(r.Options) == 0 {
		r.Reading, err = r.Read(r.Offer, r.Selection)
	}
	return r, err
}

// read returns the reading that a selection makes of an offer, or the Fault that refuses it.
func (reader *offerReader) read(r *request, offer *agreement.Document, selection workflow.Selection) (placement.Reading, error) {
	w, err := workflow.Read(offer, selection)
	if err == nil && w.Series != nil && (selection.Standing || w.Series.Endless()) && selection.Dates == nil {
		selection = reader.selectStanding(r, w, selection)
		w, err = workflow.Read(offer, selection)
	}
	if err == nil && r.Kind == placement.New { // in a live agreement, some deadlines may be behind us
		err = w.CheckDeadlines(reader.config.Now().Unix())
	}
	if fault, ok := errors.AsType[*agreement.Fault](err); ok && fault.Code == agreement.BadWindow {
		fault.Cause += fmt.Sprintf(" (the service's time is %s)", api.FormatTime(reader.config.Now().Unix()))
	}
	if err != nil {
		return placement.Reading{}, err
	}
	if err := w.CheckDates(); err != nil {
		return placement.Reading{}, err
	}
	for i := range w.Tasks {
		if err := reader.checkAddresses(&w.Tasks[i]); err != nil {
			return placement.Reading{}, err
		}
	}
	if err := reader.checkFiles(r, w, selection.Origin); err != nil {
		return placement.Reading{}, err
	}
	ends, err := reader.gateEnds(w.Gates(), r.record)
	return placement.Reading{Workflow: w, Selection: selection, GateEnds: ends}, err
}

// checkAddresses refuses a task's staging addresses that could not be used when the time came.
func (reader *offerReader) checkAddresses(task *workflow.Task) error {
	if task.Program == nil {
		return nil
	}
	for _, transfer := range task.Program.Staging {
		for _, uri := range []string{transfer.Source, transfer.Target} {
			_, err := workspace.FilePath(uri)
			if workspace.IsWeb(uri) {
				err = reader.config.Allowed.Check(uri)
			}
			if err != nil {
				return agreement.Invalid.In(task.Place(), "staging %.60q: %v", transfer.File, err)
			}
		}
	}
	return nil
}

// link gives a timetable the workflow that it was planned from, unless it has it.
func (reader *offerReader) link(record *negotiation.Record, table *timetable.Timetable) error {
	if table.Workflow != nil || len(table.Tasks) == 0 && reader.tenants[record.Provider] == nil {
		return nil
	}
	if reader.tenants[record.Provider] != nil {
		table.Link(timetable.WorkflowOf(table.Blocks[:len(table.Tasks)], table.Account.Budget))
		return nil
	}
	offer, err := negotiation.ReadOffer(reader.config.Store, record.ID)
	if err != nil {
		return err
	}
	w, err := workflow.Read(offer, table.Selection)
	if err != nil {
		// The error is not wrapped, since a Fault in stored terms is not the client's.
		return fmt.Errorf("read the terms of %s: %s", record.ID, err.Error())
	}
	reader.allowForFiles(w, table.Selection.Origin)
	table.Link(w.FirstTasks(len(table.Tasks)))
	return nil
}
