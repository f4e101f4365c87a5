package app

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v4"

	"parley.example/parley/internal/server"
)

// Retention is how long things are kept once they are over. Zero is for ever.
type Retention struct{ Agreements, Audit time.Duration }

type retentionConfig struct {
	Agreements keeping `yaml:"agreements"`
	Audit      keeping `yaml:"audit"`
}

type keeping length

// UnmarshalYAML refuses 90 and 6m, which may be meant as days and months: the mistake could not be undone.
func (k *keeping) UnmarshalYAML(node *yaml.Node) error {
	if text := strings.TrimSpace(node.Value); text == "" || !strings.ContainsAny(text[len(text)-1:], "dhs") {
		return fmt.Errorf("%.40q must be in days, hours or seconds, such as 90d; leave the key out to keep things for ever", text)
	}
	return (*length)(k).UnmarshalYAML(node)
}

func (r retentionConfig) build() Retention {
	return Retention{time.Duration(r.Agreements), time.Duration(r.Audit)}
}

// retain forgets what is past its time until ctx ends, and returns a function that waits for that.
func (p Parts) retain(ctx context.Context, s *server.Services) (wait func()) {
	var group sync.WaitGroup
	group.Go(func() {
		p.sweep(ctx, p.Retention.Agreements, func(before time.Time) error {
			return errors.Join(s.Agreements.Forget(ctx, before), s.Negotiations.Forget(ctx, before), s.Teams.ForgetLogs(ctx))
		})
	})
	group.Go(func() {
		p.sweep(ctx, p.Retention.Audit, func(before time.Time) error {
			err := s.Usage.Forget(ctx, p.Store, before)
			if p.Trail != nil {
				err = errors.Join(err, p.Trail.Forget(ctx, before))
			}
			return err
		})
	})
	return group.Wait
}

func (p Parts) sweep(ctx context.Context, keep time.Duration, forget func(before time.Time) error) {
	for keep > 0 && ctx.Err() == nil {
		if err := forget(p.Now().Add(-keep)); err != nil && ctx.Err() == nil {
			p.Log.Error("cannot drop what is past its retention", "error", err)
		}
		select {
		case <-time.After(min(max(keep/10, time.Second), time.Hour)):
		case <-ctx.Done():
		}
	}
}
