// Package drain decides when an endpoint has been drained.
//
// A [Drain] is a value that moves forward on what its caller observes: the
// time, and what each worker of the balancer has open on the endpoint. The
// package does no I/O and reads no clock, and its values are safe to share.
//
// A drain has two steps. First the endpoint gets no new clients, but keeps its
// sticky ones. When nothing is in flight, or half its time has passed, the drain
// is Closed, and the caller must cut off all new traffic. The other half is for
// the last requests to end. Only a count taken after the closing is final,
// since a sticky client can arrive just behind an earlier one.
package drain

import "time"

// Outcome is how a drain ended.
type Outcome string

// The outcomes of a drain.
const (
	Pending    Outcome = ""           // not ended yet
	Finished   Outcome = "finished"   // nothing is in flight, and nothing more can arrive
	TimedOut   Outcome = "timed-out"  // the deadline passed with work still open
	Superseded Outcome = "superseded" // the endpoint was re-added first
)

// Worker is what one process of the balancer reports about the endpoint.
type Worker struct {
	// Open counts the requests and connections that are on the endpoint, or queued for it.
	Open int
	// CanSend is whether this worker could still send the endpoint a new one.
	CanSend bool
}

// Drain is the state of one drain of one run of an endpoint.
type Drain struct {
	Began    time.Time `json:"began"`
	Deadline time.Time `json:"deadline"`
	// Closed tells the caller to end all new traffic to the endpoint, sticky too.
	Closed bool `json:"closed,omitempty"`
	// Open is the work in flight at the last observation, over all workers.
	Open    int       `json:"open,omitempty"`
	Outcome Outcome   `json:"outcome,omitempty"`
	Ended   time.Time `json:"ended,omitzero"`
}

// Begin starts a drain that may take as long as timeout.
func Begin(now time.Time, timeout time.Duration) Drain {
	return Drain{Began: now, Deadline: now.Add(timeout)}
}

// Observe returns the drain as it stands after a count. The count must cover
// every worker, old and new. A drain that has ended stays as it is.
func (d Drain) Observe(now time.Time, workers []Worker) Drain {
	if d.Outcome != Pending {
		return d
	}

	open := 0
	canSend := false
	for _, w := range workers {
		open += w.Open
		canSend = canSend || w.CanSend
	}

	late := !now.Before(d.Deadline)
	halfOver := now.Sub(d.Began) >= d.Deadline.Sub(now)
	d.Open = open
	d.Closed = d.Closed || open == 0 || halfOver || late
	switch {
	case canSend:
		return d
	case open == 0:
		return d.end(now, Finished)
	case late:
		return d.end(now, TimedOut)
	}
	return d
}

// Supersede returns the drain as ended by a re-add. It replaces any earlier
// outcome, because the endpoint is taking traffic again.
func (d Drain) Supersede(now time.Time) Drain {
	return d.end(now, Superseded)
}

func (d Drain) end(now time.Time, outcome Outcome) Drain {
	d.Outcome = outcome
	d.Ended = now
	return d
}

// Result sums up drains that were begun together.
type Result struct {
	// Outcome is Pending while any drain is. After that it is the worst of
	// them: Superseded, then TimedOut, then Finished.
	Outcome Outcome `json:"outcome,omitempty"`
	// Open is the work in flight at the last count.
	Open int `json:"open"`
}

// Sum returns the joint result of drains. With none, it is Finished.
func Sum(drains ...Drain) Result {
	severity := map[Outcome]int{Finished: 0, TimedOut: 1, Superseded: 2, Pending: 3}
	sum := Result{Outcome: Finished}
	for _, d := range drains {
		sum.Open += d.Open
		if severity[d.Outcome] > severity[sum.Outcome] {
			sum.Outcome = d.Outcome
		}
	}
	return sum
}
