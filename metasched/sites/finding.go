package sites

import (
	"cmp"
	"fmt"

	"parley.example/parley/negotiation"
)

// Finding is what reconciliation has to tell the owner of a reservation: that the
// reservation is Lost, or that it was made again.
type Finding struct {
	Reservation *Reservation
	Detail      string
	// Change stores the reservation. The owner applies it together with its own writes.
	Change *negotiation.Change
}

func (d *Directory) finding(r *Reservation, what string) *Finding {
	detail := fmt.Sprintf("the reservation %s at %s %s", cmp.Or(r.Name, r.Key), r.Site, what)
	d.config.Log.Warn(detail, "agreement", r.Owner)
	return &Finding{Reservation: r, Detail: detail, Change: d.changeOf(r)}
}

func (d *Directory) lose(r *Reservation, what string) *Finding {
	r.abandonPending()
	r.State = Lost
	return d.finding(r, what)
}
