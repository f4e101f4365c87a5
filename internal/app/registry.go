package app

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/market"
	"parley.example/parley/market/kdouble"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/standby"
	"parley.example/parley/negotiation"
	"parley.example/parley/registry"
)

// registryConfig is this service's place among others.
type registryConfig struct {
	Location string          `yaml:"location"` // of its markets
	Peers    []registry.Peer `yaml:"peers"`
}

func (c *Config) checkPeers() error {
	for _, p := range c.Registry.Peers {
		if err := c.allowed.Check(p.URL); err != nil {
			return fmt.Errorf("registry: peer %w", err)
		}
		if p.TokenFile == "" {
			return fmt.Errorf("registry: the peer %s needs a token_file", p.URL)
		}
	}
	return nil
}

func openRegistry(parts Parts) (*registry.Registry, error) {
	return registry.Open(registry.Config{
		Store: parts.Store, Peers: parts.Peers, Web: parts.Allowed.Client(parts.Transport), Now: parts.Now, NewID: newID, Log: parts.Log,
	})
}

// advertise names the parts of the service that advertise themselves.
func advertise(r *registry.Registry, location string, allSites *sites.Directory, markets *market.Exchange, standbys *standby.Provider) {
	r.Include(standby.Family, func() (all []registry.Advertisement) {
		for _, a := range standbys.Applications(negotiation.Client{}) { // those that are open to all
			all = append(all, registry.Advertisement{
				Kind:        registry.Application,
				Name:        a.Name,
				Owner:       a.Owner,
				Description: a.Description,
				URL:         "/v1/applications/" + a.Name,
			})
		}
		return all
	})
	r.Include("site", func() (all []registry.Advertisement) {
		for _, o := range allSites.Offerings() {
			all = append(all, siteAdvertisement(o))
		}
		return all
	})
	r.Include(market.Family, func() (all []registry.Advertisement) {
		for _, m := range markets.OpenMarkets() {
			all = append(all, marketAdvertisement(m, location))
		}
		return all
	})
}

// siteAdvertisement offers a site either by the node or whole.
func siteAdvertisement(o sites.Offering) registry.Advertisement {
	node := registry.Resource{CPUs: registry.Of(o.Cores), MemoryMB: registry.Of(o.Memory >> 20)}
	cluster := node
	cluster.Nodes = registry.Of(o.Nodes)
	return registry.Advertisement{Kind: registry.Offer, Name: o.Site, URL: "/v1/sites/" + url.PathEscape(o.Site) + "/slots", Order: registry.Order{Xor: []registry.Lot{
		{Resource: node, Quantity: registry.Of(o.Nodes), Price: &o.NodeHour},
		{Resource: cluster, Price: new(o.NodeHour.Times(o.Nodes))},
	}}}
}

var marketKinds = map[market.Kind]registry.Kind{market.TwoSided: registry.ThirdParty, market.Forward: registry.Offer, market.Reverse: registry.Request}

// marketAdvertisement names no resource, since what is for sale changes with every order.
func marketAdvertisement(m market.Status, location string) registry.Advertisement {
	if m.Mechanism == market.KDouble {
		m.Pricing = cmp.Or(m.Pricing, kdouble.Discriminatory)
	}
	return registry.Advertisement{
		Kind: marketKinds[m.Kind], Name: m.Name, URL: "/v1/markets/" + url.PathEscape(m.Name),
		Order: registry.Order{Lot: registry.Lot{
			From: m.Period, To: time.Unix(m.Period.Unix()+int64(m.Slots)*m.SlotSeconds, 0).UTC(), Slots: int64(m.Slots), SlotSeconds: m.SlotSeconds,
		}},
		Market: &registry.Market{Location: location, Mechanism: string(m.Mechanism), Pricing: string(m.Pricing), Withdrawal: new(true), Closes: m.Closes},
	}
}

// finder serves the buying agent from the registry.
type finder struct {
	registry  *registry.Registry
	federated bool
}

// latest is the last year that a query can name.
var latest = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC).Unix()

func (f finder) find(ctx context.Context, n *market.Need, peers bool) ([]registry.Match, error) {
	lot := registry.Lot{From: time.Unix(n.From, 0).UTC(), To: time.Unix(min(n.To, latest), 0).UTC()}
	answer, err := f.registry.Find(ctx, negotiation.Client{Name: n.Client}, registry.Query{
		Find: registry.Markets, Request: &registry.Order{Lot: lot}, Family: market.Family, Limit: registry.MaxLimit, Peers: peers,
	})
	if agreement.CodeOf(err) == agreement.BadWindow {
		return nil, nil // the need's deadline has passed
	}
	return answer.Items, err
}

func (f finder) Here(ctx context.Context, n *market.Need) (names []string, err error) {
	found, err := f.find(ctx, n, false)
	for _, m := range found {
		names = append(names, m.Name)
	}
	return names, err
}

func (f finder) Elsewhere(ctx context.Context, n *market.Need) (addresses []string) {
	found, _ := f.find(ctx, n, f.federated) // Here has reported any failure
	for _, m := range found {
		if m.Origin != "" {
			addresses = append(addresses, m.URL)
		}
	}
	return addresses
}

func (f finder) Federated() bool { return f.federated }
