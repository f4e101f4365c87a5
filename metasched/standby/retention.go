package standby

import (
	"errors"

	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// Forget implements negotiation.Forgetter. What its runs taught of the application stays.
func (p *Provider) Forget(r *negotiation.Record, b *store.Batch) error {
	standbys.Delete(b, r.ID)
	return errors.Join(runs.DeleteAll(b, p.config.Store, r.ID+"."), p.keys.ForgetScope(b, r.ID), p.host.Forget(r, b))
}
