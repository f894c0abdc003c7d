package lb

import (
	"time"

	"github.com/cenkalti/backoff/v5"
)

// A retry spaces the attempts at something that is failing, with jitter.
type retry struct {
	delays backoff.ExponentialBackOff
	// at is the earliest time for the next attempt.
	at time.Time
}

func newRetry(first, longest time.Duration) retry {
	return retry{delays: backoff.ExponentialBackOff{
		InitialInterval:     first,
		MaxInterval:         longest,
		Multiplier:          2,
		RandomizationFactor: 0.2,
	}}
}

func (r *retry) fail() {
	r.at = time.Now().Add(r.delays.NextBackOff())
}

func (r *retry) reset() {
	r.delays.Reset()
	r.at = time.Time{}
}
