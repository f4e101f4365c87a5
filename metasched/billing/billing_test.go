package billing_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/slottable"
)

func TestParsePrice(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0.00", "2": "2.00", "0.025": "0.025", "0.000001": "0.000001", "1.50000000": "1.50", "999999999.999999": "999999999.999999",
		"": "", "-1": "", ".5": "", "0.0000001": "", "1e3": "", "1,5": "", "1000000000": "",
	} {
		price, err := billing.ParsePrice(text)
		if (err != nil) != (want == "") || err == nil && price.String() != want {
			t.Errorf("%q gives %v, %v; want %q", text, price, err, want)
		}
	}
}

const unit billing.Price = 1_000_000

func TestTariff(t *testing.T) {
	prices := billing.Prices{api.Cores: unit, api.Memory: unit / 10, api.Nodes: 5 * unit, "gpus": 20 * unit}
	wages := map[string][]adapters.Wage{"m1": {{Payee: "worker", Hourly: 90}, {Payee: "leader", Hourly: 10}}}
	for name, c := range map[string]struct {
		rates     billing.Rates
		claim     adapters.Claim
		hourly    billing.Price
		guarantor string
	}{
		"a free site":               {billing.Rates{Owner: "bob"}, adapters.Claim{Cores: 4}, 0, "the site's owner"},
		"cores":                     {billing.Rates{Prices: prices, Owner: "bob"}, adapters.Claim{Cores: 4}, 4 * unit, "bob"},
		"a share of a core":         {billing.Rates{Prices: prices, Owner: "bob"}, adapters.Claim{Cores: 1, Spare: 75}, unit / 4, "bob"},
		"a byte over a gibibyte":    {billing.Rates{Prices: prices, Owner: "bob"}, adapters.Claim{Memory: 1<<30 + 1}, unit / 5, "bob"},
		"nodes and named resources": {billing.Rates{Prices: prices, Owner: "bob"}, adapters.Claim{Hosts: []string{"a", "b"}, Resources: []agreement.Resource{{Name: "gpus", Amount: 2}}}, 50 * unit, "bob"},
		"a team's machine":          {billing.Rates{Wages: wages}, adapters.Claim{Hosts: []string{"m1"}}, unit, "worker"},
		"an unpaid machine":         {billing.Rates{Wages: wages}, adapters.Claim{Hosts: []string{"m2"}}, 0, "the site's owner"},
	} {
		tariff := c.rates.Tariff(c.claim)
		if guarantor := tariff.Guarantor("the site's owner"); tariff.Hourly != c.hourly || guarantor != c.guarantor {
			t.Errorf("%s costs %v, and %s answers for it", name, tariff.Hourly, guarantor)
		}
	}
}

func use(payee string, hourly billing.Price, start, end int64) billing.Use {
	return billing.Use{Tariff: billing.Tariff{Hourly: hourly, Payee: payee}, Span: slottable.Span{Start: start, End: end}}
}

func TestPayments(t *testing.T) {
	const hour = 3600
	billed := use("bob", unit, 0, 2*hour)
	billed.BilledTo = hour
	for name, c := range map[string]struct {
		account billing.Account
		uses    []billing.Use
		until   int64
		want    map[string]api.Money
	}{
		"only the time that has passed": {billing.Account{Escrowed: 200}, []billing.Use{use("bob", unit, 0, 2*hour)}, hour / 2, map[string]api.Money{"bob": 50}},
		"nothing before the start":      {billing.Account{Escrowed: 200}, []billing.Use{use("bob", unit, hour, 2*hour)}, hour, map[string]api.Money{}},
		"half a cent rounds up":         {billing.Account{Escrowed: 200}, []billing.Use{use("bob", unit, 0, 18)}, hour, map[string]api.Money{"bob": 1}},
		"less rounds down":              {billing.Account{Escrowed: 200}, []billing.Use{use("bob", unit, 0, 17)}, hour, map[string]api.Money{}},
		"many uses are rounded once":    {billing.Account{Escrowed: 200}, slices.Repeat([]billing.Use{use("bob", unit, 0, 1)}, hour), hour, map[string]api.Money{"bob": 100}},
		"what is owed counts once":      {billing.Account{Escrowed: 500, Owed: map[string]api.Money{"bob": 100}}, []billing.Use{billed}, 2 * hour, map[string]api.Money{"bob": 200}},
		"never more than the escrow":    {billing.Account{Escrowed: 150}, []billing.Use{use("ann", unit, 0, hour), use("bob", unit, 0, hour)}, hour, map[string]api.Money{"ann": 100, "bob": 50}},
	} {
		if got := c.account.Payments(slices.Values(c.uses), c.until); !maps.Equal(got, c.want) {
			t.Errorf("%s: the payments are %v", name, got)
		}
	}
}

func TestACostTooLargeToCountIsOverflow(t *testing.T) {
	uses := []billing.Use{use("ann", math.MaxInt64, 0, 1<<40), use("bob", unit, 0, 3600)}
	if cost := (billing.Account{}).Cost(slices.Values(uses), math.MaxInt64); cost != api.Overflow {
		t.Errorf("it costs %v", cost)
	}
}

func TestTransfer(t *testing.T) {
	penalties := billing.Penalties{Operator: "admin", MaxPenalty: 1000}
	earnings := map[string]api.Money{"dear": 8000, "cheap": 10}
	provider := &api.Assessment{Payer: api.ProviderParty, Amount: 5000}
	client := &api.Assessment{Payer: api.ConsumerParty, Amount: 5000}
	for name, c := range map[string]struct {
		assessment *api.Assessment
		parties    billing.Parties
		want       billing.Transfer
	}{
		"the site that failed pays":    {provider, billing.Parties{Liable: "cheap", Earnings: earnings, Escrowed: 8010}, billing.Transfer{Payer: "cheap", Amount: 5000}},
		"or else the operator":         {provider, billing.Parties{Earnings: earnings, Escrowed: 8010}, billing.Transfer{Payer: "admin", Amount: 5000}},
		"a free agreement has the cap": {provider, billing.Parties{}, billing.Transfer{Payer: "admin", Amount: 1000}},
		"earlier penalties count":      {provider, billing.Parties{Escrowed: 8010, Compensated: 8000}, billing.Transfer{Payer: "admin", Amount: 10}},
		"a cap that was lowered":       {provider, billing.Parties{Compensated: 2000}, billing.Transfer{Payer: "admin"}},
		"a client pays the top earner": {client, billing.Parties{Liable: "cheap", Earnings: earnings}, billing.Transfer{Payee: "dear", Amount: 5000}},
		"or the operator":              {client, billing.Parties{}, billing.Transfer{Payee: "admin", Amount: 5000}},
	} {
		if got := penalties.Transfer(c.assessment, c.parties); got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
