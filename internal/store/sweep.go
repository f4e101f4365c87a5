package store

import (
	"context"
	"errors"
)

// sweepBatch is how many writes a sweep gathers. More would hold up the batches that share their sync.
const sweepBatch = 1024

// Sweep calls visit with the entries of a range, until it says to go no further,
// and lands the writes that it adds. Those of one call land together, and those
// of a call that fails do not land.
func Sweep(ctx context.Context, s Store, table string, within Range, visit func(*Batch, Entry) (further bool, err error)) (err error) {
	gathered := &Batch{}
	defer func() {
		if len(gathered.writes) > 0 {
			err = errors.Join(err, s.Submit(gathered)())
		}
	}()
	for entry, err := range All(s, table, within) {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		var b Batch
		further, err := visit(&b, entry)
		if err != nil {
			return err
		}
		gathered.Append(&b)
		if !further {
			break
		}
		if len(gathered.writes) >= sweepBatch {
			err = s.Submit(gathered)()
			gathered = &Batch{}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Sweep is the package's Sweep for the records of a table.
func (t Table[T]) Sweep(ctx context.Context, s Store, within Range, visit func(b *Batch, key string, record *T) (further bool, err error)) error {
	return Sweep(ctx, s, string(t), within, func(b *Batch, e Entry) (bool, error) {
		record, err := t.decode(e)
		if err != nil {
			return false, err
		}
		return visit(b, e.Key, record)
	})
}

// DeleteAll adds to b the removal of each key of a table that has a prefix.
func (t Table[T]) DeleteAll(b *Batch, r Reader, prefix string) error {
	for entry, err := range All(r, string(t), Range{Prefix: prefix}) {
		if err != nil {
			return err
		}
		t.Delete(b, entry.Key)
	}
	return nil
}
