package agreement

import (
	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
)

// TeamFamily is the start of the ids of teams' templates.
const TeamFamily = "team"

// MembershipOffer returns the offer of the terms to a team.
func MembershipOffer(m api.Membership, team string) (*Document, error) {
	text, err := json.Marshal(m)
	if err != nil {
		return nil, Invalid.Fault("%v", err)
	}
	draft := NewDraft(m.Name+" in "+team, TeamFamily+"/"+team)
	content := Parley.New("Membership")
	content.SetText(string(text))
	draft.AddDescription("membership", content)
	return draft.Offer()
}
