package lb

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// A signal wakes all who wait for some state to change. That state's mutex guards it.
type signal struct {
	ch chan struct{}
}

// next returns a channel that closes at the next broadcast.
func (s *signal) next() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) broadcast() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// nudge leaves a value in a channel of capacity one, unless there is one.
func nudge(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// A retry spaces the attempts at something that is failing, with jitter.
type retry struct {
	delays backoff.ExponentialBackOff
	// at is the earliest time for the next attempt.
	at time.Time
}

func newRetry(first, longest time.Duration) retry {
	return retry{delays: backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.2}}
}

func (r *retry) fail() {
	r.at = time.Now().Add(r.delays.NextBackOff())
}

func (r *retry) reset() {
	r.delays.Reset()
	r.at = time.Time{}
}

// pause waits for d, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
