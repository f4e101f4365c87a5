package standby

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// keysTable has the idempotency keys of triggers. Their scope is the agreement's id.
const keysTable = "standby-triggers"

// oldKeys is where the store's format 1 has them: a run's number, under the agreement's id, a dot and the key.
const oldKeys store.Table[int] = "standby-keys"

// keyResult is the run that a trigger with an idempotency key began.
type keyResult struct {
	Run int `json:"run"`
}

func (k keyResult) String() string { return fmt.Sprint("run ", k.Run) }

// keyedRequest returns the bytes that must be the same each time that a key is
// used. Digests of them are stored, so their form must not change.
func keyedRequest(values Values) (request []byte) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		request = fmt.Appendf(request, "%q=%q ", name, values[name])
	}
	return request
}

// migrateKeys moves any keys of format 1 into keysTable.
func (p *Provider) migrateKeys(ctx context.Context) error {
	var change negotiation.Change
	found := false
	err := oldKeys.Each(p.config.Store, store.Range{}, func(stored string, number *int) error {
		id, key, _ := strings.Cut(stored, ".")
		r, err := runs.Get(p.config.Store, runKey(id, *number))
		if err != nil {
			return err
		}
		p.keys.Import(&change.Writes, id, key, keyedRequest(r.Values), keyResult{*number})
		oldKeys.Delete(&change.Writes, stored)
		found = true
		return nil
	})
	if err != nil || !found {
		return err
	}
	return p.lifecycle.Apply(ctx, &change)
}
