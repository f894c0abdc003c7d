// Package retry spaces the attempts at something that is failing.
package retry

import (
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Schedule doubles the delay after each failure, with jitter.
type Schedule struct {
	// At is the earliest time for the next attempt. It is zero until one has failed.
	At time.Time

	delays backoff.ExponentialBackOff
}

// New returns a schedule whose delays grow from first to longest.
func New(first, longest time.Duration) Schedule {
	return Schedule{delays: backoff.ExponentialBackOff{
		InitialInterval:     first,
		MaxInterval:         longest,
		Multiplier:          2,
		RandomizationFactor: 0.2,
	}}
}

// Fail puts off the next attempt.
func (s *Schedule) Fail() {
	s.At = time.Now().Add(s.delays.NextBackOff())
}

// Reset forgets the failures.
func (s *Schedule) Reset() {
	s.delays.Reset()
	s.At = time.Time{}
}
