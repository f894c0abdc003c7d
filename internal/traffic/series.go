package traffic

import (
	"slices"
	"time"
)

// A [Series] can look back this far. It does so by whole seconds for the last few, and by tens of seconds before that.
const (
	Window = time.Minute

	fineStep   = time.Second
	fineWindow = 5 * time.Second
	coarseStep = 10 * time.Second
)

// Series is a total, with some of its earlier values. The zero value is ready, and a copy keeps its values.
//
// Every series keeps its values at the same moments, so two of them give their counts for the very same stretch of time.
// Otherwise a fault that all endpoints share would seem to have begun earlier on one.
type Series struct {
	latest mark
	// earlier has the last value of each step in which there was a change, oldest first.
	earlier []mark
}

// A mark is a total, and when it came to be that.
type mark struct {
	at    time.Time
	total Counts
}

// Total returns all that has been counted.
func (s Series) Total() Counts { return s.latest.total }

// Changed returns when anything was last counted.
func (s Series) Changed() time.Time { return s.latest.at }

// Add counts more.
func (s *Series) Add(now time.Time, more Counts) {
	if more.IsZero() {
		return
	}
	if now.Before(s.latest.at) {
		now = s.latest.at
	}
	if !sameStep(s.latest.at, now, fineStep) {
		s.Trim(now)
		s.earlier = append(s.earlier, s.latest)
	}
	s.latest = mark{at: now, total: s.latest.total.Plus(more)}
}

func sameStep(a, b time.Time, step time.Duration) bool {
	return a.Truncate(step).Equal(b.Truncate(step))
}

// Trim drops the values that are no longer needed.
func (s *Series) Trim(now time.Time) {
	if now.Sub(s.latest.at) > Window {
		s.earlier = nil
		return
	}
	kept := make([]mark, 0, len(s.earlier)+1)
	for i, m := range s.earlier {
		if i == len(s.earlier)-1 || m.isNeeded(s.earlier[i+1], now) {
			kept = append(kept, m)
		}
	}
	s.earlier = kept
}

// isNeeded reports whether a stretch of time could begin between a mark and the next.
func (m mark) isNeeded(next mark, now time.Time) bool {
	age := now.Sub(next.at)
	return age <= fineWindow || age <= Window && !sameStep(m.at, next.at, coarseStep)
}

// Start returns the moment from which a series gives the counts for at most so long before now.
func Start(now time.Time, length time.Duration) time.Time {
	step := coarseStep
	if length <= fineWindow {
		step = fineStep
	}
	return now.Add(step - length).Truncate(step)
}

// before returns the last total from before a moment.
func (s Series) before(moment time.Time) Counts {
	if s.latest.at.Before(moment) {
		return s.latest.total
	}
	for _, m := range slices.Backward(s.earlier) {
		if m.at.Before(moment) {
			return m.total
		}
	}
	return Counts{}
}

// Last returns what was counted in at most so long before now.
func (s Series) Last(now time.Time, length time.Duration) Sample {
	return s.Above(now, s.before(Start(now, length)))
}

// Above returns what has been counted since the total was as given.
func (s Series) Above(now time.Time, total Counts) Sample {
	sample := Sample{Counts: s.latest.total.Minus(total)}
	young := Excess(s.latest.total.Begun, s.before(Start(now, overdueAfter+fineStep)).Begun)
	sample.Overdue = Excess(sample.Begun, sample.Requests+young)
	return sample
}

// overdueAfter is how long a request has gone without an answer when it counts as slow, though it has yet to end.
const overdueAfter = time.Second

// Settling is how long after a series' last change its samples can still come to show more that is overdue.
const Settling = overdueAfter + 2*fineStep

// A Sample is the counts for a stretch of time.
type Sample struct {
	Counts
	// Overdue is how many of its requests, at the least, have had no answer for a second.
	Overdue uint64
}

// Plus returns the sum of two.
func (s Sample) Plus(o Sample) Sample {
	return Sample{Counts: s.Counts.Plus(o.Counts), Overdue: s.Overdue + o.Overdue}
}

// Minus returns a sample without a part of it.
func (s Sample) Minus(o Sample) Sample {
	return Sample{Counts: s.Counts.Minus(o.Counts), Overdue: Excess(s.Overdue, o.Overdue)}
}
