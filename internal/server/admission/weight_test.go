package admission_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"parley.example/parley/internal/server/admission"
)

const large = admission.Medium + 1

// admitted reports whether a new request gets its places before its patience ends.
func admitted(t *testing.T, gate *admission.Gate, client string, tasks int) (*admission.Ticket, bool) {
	ticket := gate.Ticket(t.Context(), admission.Client{Name: client})
	if ticket.Charge(tasks) != nil {
		ticket.Close()
		return nil, false
	}
	return ticket, true
}

func TestCostlyRequestsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := admission.New(admission.Limits{Patience: time.Second, MediumAtOnce: 1, TotalLargeAtOnce: 2})
		expect := func(client string, tasks int, want bool) *admission.Ticket {
			t.Helper()
			ticket, got := admitted(t, gate, client, tasks)
			if got != want {
				t.Fatalf("%s with %d tasks: admitted is %t", client, tasks, got)
			}
			return ticket
		}
		first := expect("a", large, true)
		expect("a", large, false)
		expect("a", admission.Medium, true)
		expect("a", admission.Medium, false)
		expect("a", admission.Light, true)
		expect("b", large, true)
		expect("c", large, false)
		expect("c", admission.Medium, true)

		first.Answer()
		expect("a", large, false)
		expect("c", large, true).Close()
		first.Close()
		expect("a", large, true)
	})
}

func TestARequestWhoseCallerHasGoneIsNotStarted(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	ticket := admission.New(admission.Limits{}).Ticket(ctx, admission.Client{Name: "a"})
	hangUp()
	if ticket.Charge(large) == nil {
		t.Error("it was admitted")
	}
}

func TestARequestWhoseCallerHasGoneGetsNoFurther(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	ticket := admission.New(admission.Limits{}).Ticket(ctx, admission.Client{Name: "a"})
	if err := ticket.Charge(large); err != nil {
		t.Fatal(err)
	}
	hangUp()
	if err := ticket.Charge(large); err != nil {
		t.Errorf("work that was admitted is refused: %v", err)
	}
	if ticket.Charge(2*large) == nil {
		t.Error("more work was admitted")
	}
}
