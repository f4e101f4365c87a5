package notify

import (
	"context"
	"errors"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/background"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation/feed"
	"parley.example/parley/negotiation/outbox"
)

const (
	// A message goes once there has been no news for quietTime, or its first news has waited for longestWait.
	quietTime, longestWait = 5 * time.Second, time.Minute
	// An address gets so many messages at once, and then one in each interval, with all that has gathered.
	messageBurst, messageInterval = 10, time.Minute
	// retryTime is how long a message is tried before it is dropped.
	retryTime = 24 * time.Hour
)

// follow tells an address of its client's events, until ctx ends or the store fails.
func (s *Service) follow(ctx context.Context, to *recipient, reader *feed.Reader) error {
	pace := rate.NewLimiter(rate.Every(messageInterval), messageBurst)
	for {
		if err := pace.Wait(ctx); err != nil {
			return err
		}
		b := newBunch(s.config.Store, to.ID)
		if err := gather(ctx, reader, b); err != nil {
			return err
		}
		s.mu.Lock()
		on := to.On
		s.mu.Unlock()
		m, err := s.compose(b, to.Owner, on)
		if err != nil {
			return err
		}
		if len(m.sections) > 0 {
			s.deliver(ctx, to, m)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := s.advance(to, reader.Position, b); err != nil {
			return err
		}
	}
}

// gather adds events to a bunch until it has news, and then until it is time to tell that.
func gather(ctx context.Context, reader *feed.Reader, b *bunch) error {
	var first, latest time.Time
	for {
		events, err := nextEvents(ctx, reader, first, latest)
		if errors.Is(err, context.DeadlineExceeded) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, e := range events {
			isNews, err := b.add(e)
			if err != nil {
				return err
			}
			if isNews {
				latest = time.Now()
			}
		}
		if first.IsZero() {
			first = latest
		}
	}
}

// nextEvents waits for events, but not past the time to tell the news that came at first and at latest.
func nextEvents(ctx context.Context, reader *feed.Reader, first, latest time.Time) ([]api.Event, error) {
	if first.IsZero() {
		return reader.Next(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, min(time.Until(first.Add(longestWait)), time.Until(latest.Add(quietTime))))
	defer cancel()
	return reader.Next(ctx)
}

// deliver sends a message until it is taken, it is too old, or ctx ends.
func (s *Service) deliver(ctx context.Context, to *recipient, m message) {
	giveUp := time.Now().Add(retryTime)
	for attempts := 1; ctx.Err() == nil && time.Now().Before(giveUp); attempts++ {
		err := s.send(ctx, to, m)
		s.noteProblem(to, err)
		if err == nil {
			return
		}
		background.Sleep(ctx, time.Duration(outbox.Pause(attempts))*time.Second)
	}
}

func (s *Service) send(ctx context.Context, to *recipient, m message) error {
	if to.Medium == api.Email {
		return s.config.Mail.send(ctx, to.Address, m.letter(to.Address))
	}
	post, err := m.post(to.Address)
	if err != nil {
		return err
	}
	return post.Send(ctx, s.web)
}

func (s *Service) noteProblem(to *recipient, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	to.Problem = ""
	if err != nil {
		// The URL of a hook is its secret.
		to.Problem = strings.ReplaceAll(strings.ToValidUTF8(err.Error(), "?"), to.Address, to.public().Address)
	}
}

// advance stores how far an address has been told, and what it has been told, unless it has been removed.
func (s *Service) advance(to *recipient, position uint64, told *bunch) error {
	var b store.Batch
	told.save(&b)
	s.mu.Lock()
	if s.recipients[to.ID] != to {
		s.mu.Unlock()
		return nil
	}
	to.Position = position
	table.Put(&b, to.ID, &to.record)
	durable := s.config.Store.Submit(&b)
	s.mu.Unlock()
	return durable()
}
