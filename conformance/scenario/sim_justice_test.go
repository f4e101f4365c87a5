package scenario

import (
	"fmt"
	"strings"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// nothingWaits checks that no short program waits while home has a core for it.
func (s *simulation) nothingWaits() error {
	now := s.now().Unix()
	kept := s.holdings.kept("home", now)
	for _, waiting := range kept {
		if !strings.HasPrefix(waiting.Name, shortProgram) || waiting.Phase != string(api.Waiting) {
			continue
		}
		if mostCores(kept, waiting, slottable.Span{Start: now, End: now + waiting.Length()}) < builtinCores["home"] {
			return fmt.Errorf("the task %s waits until %s, while it could run", waiting.Name, time.Unix(waiting.Start, 0).UTC().Format(time.TimeOnly))
		}
	}
	return nil
}

// mostCores returns the most cores that all tasks but one hold at any time during a span.
func mostCores(tasks []*storedTask, except *storedTask, span slottable.Span) int64 {
	var most int64
	for _, first := range tasks {
		at := min(max(first.Start, span.Start), span.End-1)
		var cores int64
		for _, t := range tasks {
			if t != except && t.Start <= at && at < t.End {
				cores += t.Cores
			}
		}
		most = max(most, cores)
	}
	return most
}

// siteOfOwner names the batch site that each payer of penalties answers for. East has no owner, so the operator does.
var siteOfOwner = map[string]string{"bob": "west", "admin": "east"}

// penaltiesAreJust checks that whoever has been charged a penalty owns a site that was made to fail.
func (s *simulation) penaltiesAreJust() error {
	for _, entry := range s.holdings.journal {
		if !strings.HasPrefix(entry.Memo, string(api.Penalty)) {
			continue
		}
		s.tally["penalty: paid"]++
		// The first move is from the payer's purse or, if that is empty, to a purse that is named for the debt.
		move := entry.Moves[0]
		for payer, site := range siteOfOwner {
			charged := string(move.From) == payer || strings.HasPrefix(string(move.To), payer+"/")
			if charged && !s.struck[site] {
				return fmt.Errorf("%s has paid a penalty, and was not at fault: nothing failed at %s", payer, site)
			}
		}
	}
	return nil
}
