package store

import (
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

func (u *flapCounter) add(now time.Time) {
	level := max(u.empty.Sub(now), 0) + flapCost
	if level > flapBurst*flapCost {
		level = flapBurst * flapCost
		u.until = now.Add(flapCalm)
	}
	u.empty = now.Add(level)
}

// Flapping reports whether the endpoint keeps going and coming back.
func (e *Endpoint) Flapping(now time.Time) bool {
	return e.flaps.until.After(now)
}
