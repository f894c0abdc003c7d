package wake

import (
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Backoff doubles the delay after each failure, with jitter.
type Backoff struct {
	// At is the earliest time for the next attempt. It is zero until one has failed.
	At time.Time

	delays backoff.ExponentialBackOff
}

// NewBackoff returns a schedule whose delays grow from first to longest.
func NewBackoff(first, longest time.Duration) Backoff {
	return Backoff{delays: backoff.ExponentialBackOff{
		InitialInterval:     first,
		MaxInterval:         longest,
		Multiplier:          2,
		RandomizationFactor: 0.2,
	}}
}

// Fail puts off the next attempt.
func (s *Backoff) Fail() {
	s.At = time.Now().Add(s.delays.NextBackOff())
}

// Reset forgets the failures.
func (s *Backoff) Reset() {
	s.delays.Reset()
	s.At = time.Time{}
}
