package negotiation

import (
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/templates"
)

// Claimant is a Provider that is chosen by an offer's terms, not by its template.
// It is asked about the offers that would otherwise go to the default provider or
// to MonitoredTemplate's. No two claimants may claim the same offer.
type Claimant interface {
	Claims(offer *agreement.Document) bool
}

// providerName returns the name of the provider that serves an offer.
func (c *Config) providerName(template *templates.Template, offer *agreement.Document) string {
	family, _, _ := strings.Cut(template.ID, "/")
	hasOwn := c.Providers[family] != nil
	if hasOwn && family != agreement.DefaultTemplate {
		return family
	}
	if claimant := c.claimantOf(offer); claimant != "" {
		return claimant
	}
	if !hasOwn && c.Providers[MonitoredTemplate] != nil && !describesWork(template.Document) && !describesWork(offer) {
		return MonitoredTemplate
	}
	return agreement.DefaultTemplate
}

// claimantOf returns the name of the provider that claims an offer, or "".
func (c *Config) claimantOf(offer *agreement.Document) string {
	for name, provider := range c.Providers {
		if claimant, ok := provider.(Claimant); ok && claimant.Claims(offer) {
			return name
		}
	}
	return ""
}

func describesWork(d *agreement.Document) bool {
	for term := range agreement.TermsOf[*agreement.Description](d.Terms) {
		if agreement.JSDL.Has(term.Content()) || term.TimeConstraint() != nil {
			return true
		}
	}
	return false
}
