// Package wake has the small ways in which goroutines wait, and wake each other.
package wake

import (
	"context"
	"time"
)

// Signal wakes all who wait for some state to change. That state's mutex guards it. The zero value is ready.
type Signal struct {
	ch chan struct{}
}

// Next returns a channel that closes at the next Broadcast.
func (s *Signal) Next() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

// Broadcast wakes those who have called Next.
func (s *Signal) Broadcast() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// Nudge leaves a value in a channel of capacity one, unless there is one.
func Nudge(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// Pause waits for d, and reports false if ctx ended first.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
