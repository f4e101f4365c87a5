package admission_test

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/server/admission"
)

// crowd is requests that each work for a second, and how each went.
type crowd struct {
	*testing.T
	*admission.Gate
	group sync.WaitGroup
	mu    sync.Mutex
	log   []string
}

func (c *crowd) send(names string) {
	for name := range strings.FieldsSeq(names) {
		c.group.Go(func() {
			leave, err := c.Enter(c.Context(), admission.Client{Name: name, Exempt: name == "admin"})
			c.mu.Lock()
			c.log = append(c.log, strings.TrimSuffix(name+":"+string(agreement.CodeOf(err)), ":"))
			c.mu.Unlock()
			if err == nil {
				time.Sleep(time.Second)
				leave()
			}
		})
		time.Sleep(time.Millisecond)
	}
}

func TestTurns(t *testing.T) {
	for name, c := range map[string]struct {
		limits     admission.Limits
		sent, want string
	}{
		"clients alternate":            {admission.Limits{TotalAtOnce: 1}, "a a a a b b c", "a a b c a b a"},
		"a client leaves others room":  {admission.Limits{AtOnce: 1, Waiting: 1}, "a a a b", "a a:too-many b a"},
		"a full queue takes newcomers": {admission.Limits{TotalAtOnce: 1, TotalWaiting: 1}, "a a a b b", "a a:unavailable b:unavailable a b"},
		"waiting ends":                 {admission.Limits{TotalAtOnce: 1, Patience: 1500 * time.Millisecond}, "a b c", "a b c:unavailable"},
		"a rate refuses a burst":       {admission.Limits{Rate: 1, Burst: 2}, "a a a b", "a a a:too-many b"},
		"only totals bind an admin":    {admission.Limits{Rate: 1, AtOnce: 1, Waiting: 1, TotalAtOnce: 2, TotalWaiting: 2}, "admin admin admin admin admin", "admin admin admin:unavailable admin admin"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				all := &crowd{T: t, Gate: admission.New(c.limits)}
				all.send(c.sent)
				all.group.Wait()
				if got := strings.Join(all.log, " "); got != c.want || all.Load() != (admission.Load{}) {
					t.Errorf("got %s, and %+v is left", got, all.Load())
				}
			})
		})
	}
}

func TestALoopIsSlowedAndNotRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, began := admission.New(admission.Limits{Rate: 100, Burst: 100}), time.Now()
		for range 1100 {
			leave, err := gate.Enter(t.Context(), admission.Client{Name: "a"})
			if err != nil {
				t.Fatal(err)
			}
			leave()
		}
		if took := time.Since(began).Round(time.Second); took != 10*time.Second {
			t.Errorf("it took %v on the fake clock", took)
		}
	})
}
