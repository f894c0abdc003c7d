package acme

import (
	"crypto/x509"
	"slices"
	"time"
)

// Let's Encrypt allows a host five failures an hour, and an account 300 orders in three hours.
// It pauses a host that keeps failing: at four failures a day, that takes about a year.
var backOff = []time.Duration{15 * time.Second, 2 * time.Minute, 10 * time.Minute, time.Hour, 2 * time.Hour, 6 * time.Hour}

const (
	failuresAnHour = 5
	orderBurst     = 290
	orderInterval  = 36 * time.Second
	// afterRateLimit is the least wait once the authority has said that a limit was reached.
	afterRateLimit = time.Hour
	// afterRestart is how long after a failure a restart of lbctl may try again, as someone who has mended the cause expects.
	afterRestart = 15 * time.Minute
	// remembered is how long the failures of a host that nobody wants are kept.
	remembered = 24 * time.Hour
	// The authority says how soon to ask for its advice again, within these bounds.
	soonestAdvice, latestAdvice = time.Minute, 6 * time.Hour
)

// begin counts a try that begins now.
func (t Tries) begin(directory string, now time.Time) Tries {
	if t.Directory != directory {
		t = Tries{Directory: directory}
	}
	t.Recent = append(slices.Clone(t.Recent[max(len(t.Recent)-failuresAnHour+1, 0):]), now)
	t.Limited = false
	t.Last = now
	t.Next = later(now.Add(backOff[min(t.Count, len(backOff)-1)]), t.soonest())
	t.Count++
	return t
}

// soonest returns when the authority's limits allow the next try.
func (t Tries) soonest() time.Time {
	switch {
	case t.Limited:
		return t.Last.Add(afterRateLimit)
	case len(t.Recent) >= failuresAnHour:
		return t.Recent[0].Add(time.Hour)
	default:
		return t.Last
	}
}

// earliest returns when to make the next try, for a process that started at some time, and was last hurried at another.
func (t Tries) earliest(directory string, started, hurried time.Time) time.Time {
	switch {
	case t.Directory != directory:
		return time.Time{}
	case t.Count > 0 && t.Last.Before(hurried):
		return earlier(t.Next, t.soonest())
	case t.Last.Before(started):
		return earlier(t.Next, later(t.Last.Add(afterRestart), t.soonest()))
	default:
		return t.Next
	}
}

// isSpent reports whether nothing would be lost with the row of a host that is not wanted.
func (h Host) isSpent(now time.Time) bool {
	if now.Before(h.Expires()) || now.Before(h.Spare.Expires()) || len(h.Records) > 0 {
		return false
	}
	return h.Count == 0 || now.Sub(h.Last) > remembered
}

// A plan is when to renew one certificate.
type plan struct {
	pem            string
	renew, askNext time.Time
}

func third(leaf *x509.Certificate) time.Duration { return leaf.NotAfter.Sub(leaf.NotBefore) / 3 }

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
