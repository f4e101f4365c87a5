package negotiation_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

func TestOnlyTheObligatedPartysFaultIsPaidForAndOnlyOnce(t *testing.T) {
	f := open(t)
	offer, err := agreement.Parse(fmt.Appendf(nil, `<AgreementOffer xmlns=%q><Terms><All><GuaranteeTerm Name="g">
		<ServiceLevelObjective><CustomServiceLevel/></ServiceLevelObjective><BusinessValueList><Penalty>
		<AssessmentInterval><Count>1</Count></AssessmentInterval><ValueUnit>EUR</ValueUnit><ValueExpression>5</ValueExpression>
		</Penalty></BusinessValueList></GuaranteeTerm></All></Terms></AgreementOffer>`, agreement.WSAG.URI))
	if err != nil {
		t.Fatal(err)
	}
	a, err := f.Create(t.Context(), alice, negotiation.Creation{Offer: offer})
	if err != nil {
		t.Fatal(err)
	}
	blame := func(r *negotiation.Record, party string) error {
		c := negotiation.ChangeOf(r)
		c.Verdicts = []negotiation.Verdict{{Record: r, Guarantee: "g", State: api.Violated, Party: party, Evidence: "late"}}
		return f.Apply(t.Context(), c)
	}
	id := a.Status.ID
	stale := f.record(id)
	if err := errors.Join(blame(f.record(id), api.ConsumerParty), blame(f.record(id), api.ProviderParty)); err != nil {
		t.Fatal(err)
	}
	if err := blame(stale, api.ProviderParty); !errors.Is(err, negotiation.ErrStale) {
		t.Fatal(err)
	}
	found, _, _ := f.Monitor().Violations(alice, id, "")
	paid, _ := f.store.Scan("paid", store.Range{})
	if len(found) != 2 || len(found[0].Penalties) != 0 || len(found[1].Penalties) != 1 ||
		len(paid) != 1 || paid[0].Key != found[1].Penalties[0].ID || string(paid[0].Value) != "ServiceProvider 5.00 EUR" {
		t.Errorf("found %+v, paid %s", found, paid)
	}
}

func TestAFeedHasOwnEventsAndPublicOnesByName(t *testing.T) {
	f := open(t)
	events := []api.Event{{Type: "task.a", Owner: "alice"}, {Type: "task.b", Owner: "bob"}, {Type: "market.c"}, {Type: "site.d", Owner: "alice"}}
	if err := f.Apply(t.Context(), &negotiation.Change{Events: events}); err != nil {
		t.Fatal(err)
	}
	for want, types := range map[string][]string{"task.a site.d": nil, "task.a market.c": {"task.", "market."}} {
		feed, err := f.Feed(alice, api.EventFilter{Types: types}, "")
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		found, err := feed.Next(ctx)
		cancel()
		var got []string
		for _, e := range found {
			got = append(got, string(e.Type))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q gave %q, %v", types, got, err)
		}
	}
}
