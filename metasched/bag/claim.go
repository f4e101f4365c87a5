package bag

import (
	"parley.example/parley/agreement"
	"parley.example/parley/negotiation"
)

// Name is the name of the bags' provider. It is stored in their records.
const Name = "bag"

var _ negotiation.Claimant = (*Provider)(nil)

// Claims implements negotiation.Claimant: a bag may be offered on any template for workflows.
func (*Provider) Claims(offer *agreement.Document) bool { return agreement.BagTerm(offer.Terms) != nil }
