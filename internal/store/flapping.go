package store

import (
	"cmp"
	"time"
)

// An endpoint flaps when it is re-added or goes down more than flapBurst times
// in a rush, and from then on more often than once a flapCost. It still returns
// to rotation at once each time. Only its forced reloads are spaced out, and its
// changes are kept out of the log.
const (
	flapBurst = 10
	flapCost  = 5 * time.Second
	// flapCalm is how long the flapping must have ended for.
	flapCalm = 20 * time.Second
)

// flapCounter is a leaky bucket.
type flapCounter struct {
	// empty is when the bucket will have drained, and until is when the flapping will count as over.
	empty, until time.Time
}

// flap counts a re-add or a fall. Earlier rows share the counter, so it gets a new one.
func (e *Endpoint) flap(now time.Time) {
	counter := *cmp.Or(e.flaps, &flapCounter{})
	level := max(counter.empty.Sub(now), 0) + flapCost
	if level > flapBurst*flapCost {
		level = flapBurst * flapCost
		counter.until = now.Add(flapCalm)
	}
	counter.empty = now.Add(level)
	e.flaps = &counter
}

// Flapping reports whether the endpoint keeps going and coming back.
func (e *Endpoint) Flapping(now time.Time) bool {
	return e.flaps != nil && e.flaps.until.After(now)
}
