package billing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// Need is the capacity that a workflow lacks, and what it may spend on a lease.
// The workflow would fit with any one of the Shapes.
type Need struct {
	ID     string    `json:"id"` // see NeedID
	Client string    `json:"client"`
	Budget api.Money `json:"budget"` // what is left of the agreement's budget
	Shapes []Shape   `json:"shapes"`
	// Window is where a shape may lie. Its End is slottable.Never if there is no deadline.
	Window slottable.Span `json:"window"`
	// Elastic is set if every task takes one core, so that the cores need not come as one bundle.
	Elastic bool `json:"elastic,omitzero"`
}

// Shape is a number of cores at a site, for a length of time.
type Shape struct {
	Site    string `json:"site"`
	Cores   int64  `json:"cores"`
	Seconds int64  `json:"seconds"`
}

// NeedID names an agreement's need in one round of bidding.
func NeedID(agreement string, round int) string { return fmt.Sprint(agreement, "-", round) }

// AgreementOf undoes NeedID.
func AgreementOf(need string) string { return need[:max(0, strings.LastIndex(need, "-"))] }

func (n *Need) String() string {
	least := slices.MinFunc(n.Shapes, func(a, b Shape) int {
		return cmp.Compare(a.Cores*a.Seconds, b.Cores*b.Seconds)
	})
	return fmt.Sprintf("a lease of %d cores for %s or more, with at most %s", least.Cores, api.FormatLength(least.Seconds), n.Budget)
}
