package traffic

import (
	"fmt"
	"math"
	"time"

	"github.com/lbctl/lbctl/internal/prose"
)

// A Standard says when some requests have fared clearly worse than others.
type Standard struct {
	// failures and slow are the fewest of each that count, and gap is the least by which the shares of failures must differ.
	failures, slow uint64
	gap            float64
	// A request is slow if it takes so many times the others' median, and at least so long.
	times   time.Duration
	slowest time.Duration
	// certainty is the least G statistic. Its root is about the number of standard deviations.
	certainty float64
}

var (
	// Outlier is for an endpoint beside its peers. It is applied without end, so it needs much evidence.
	Outlier = Standard{failures: 5, slow: 5, gap: 0.1, times: 5, slowest: 50 * time.Millisecond, certainty: 30}
	// BadRelease is for new endpoints beside the old. It allows for a process that is slow until it has warmed up.
	BadRelease = Standard{failures: 3, slow: 20, gap: 0.05, times: 10, slowest: 250 * time.Millisecond, certainty: 17}
)

// A share is so many bad outcomes, of so many in all.
type share struct{ bad, all uint64 }

func (s share) rate() float64 { return float64(s.bad) / float64(max(s.all, 1)) }

// exceeds reports whether a share is greater than another by some gap, and has three times its odds.
func (s share) exceeds(o share, gap float64) bool {
	return o.all > 0 && s.rate() >= o.rate()+gap && s.rate()*(1-o.rate()) >= 3*o.rate()*(1-s.rate())
}

// certainty returns the G statistic, which is high if two shares are unlikely to have come from one rate.
func certainty(a, b share) (g float64) {
	common := share{bad: a.bad + b.bad, all: a.all + b.all}.rate()
	add := func(seen uint64, expected float64) {
		if seen > 0 {
			g += 2 * float64(seen) * math.Log(float64(seen)/expected)
		}
	}
	for _, s := range []share{a, b} {
		add(s.bad, float64(s.all)*common)
		add(s.all-s.bad, float64(s.all)*(1-common))
	}
	return g
}

func (s Sample) failed() share { return share{bad: s.Failures, all: max(s.Requests, s.Failures)} }

func (s Sample) slowerThan(limit time.Duration) share {
	slow := share{bad: s.Durations.Beyond(limit), all: s.Durations.Count()}
	if limit <= overdueAfter {
		slow.bad += s.Overdue
		slow.all += s.Overdue
	}
	return slow
}

func (st Standard) limit(others Sample) time.Duration {
	return max(st.times*others.Durations.Quantile(0.5), st.slowest)
}

// most is the gap that a share of slow requests must have: they are about half, or more.
const most = 0.4

// Suspects reports whether a sample looks worse than the others, however little evidence there is.
func (st Standard) Suspects(s, others Sample) bool {
	limit := st.limit(others)
	return s.failed().exceeds(others.failed(), st.gap) || s.slowerThan(limit).exceeds(others.slowerThan(limit), most)
}

// Evidence says how a sample is clearly worse than the others, which it calls by a name. It is empty if that is not so.
func (st Standard) Evidence(s, others Sample, name string) string {
	ours, theirs := s.failed(), others.failed()
	if ours.bad >= st.failures && ours.exceeds(theirs, st.gap) && certainty(ours, theirs) >= st.certainty {
		const format = "%d of %d requests failed (%s), against %d of %d for %s"
		return fmt.Sprintf(format, ours.bad, ours.all, s.Causes(), theirs.bad, theirs.all, name)
	}

	limit := st.limit(others)
	ours, theirs = s.slowerThan(limit), others.slowerThan(limit)
	if ours.bad >= st.slow && ours.exceeds(theirs, most) && certainty(ours, theirs) >= st.certainty {
		const format = "%d of %d requests were slower than %s, against %d of %d for %s, whose median is %s"
		median := prose.Duration(others.Durations.Quantile(0.5))
		return fmt.Sprintf(format, ours.bad, ours.all, prose.Duration(limit), theirs.bad, theirs.all, name, median)
	}
	return ""
}

// NoneServed is [Standard.Evidence] for when no more requests will come, and there have been too few for a Standard.
// It needs two, of which none went well, while nine in ten of the others did, if they have had any.
func NoneServed(s, others Sample, name string) string {
	ours, theirs := s.unserved(), others.unserved()
	if ours.all < 2 || ours.bad < ours.all || theirs.all > 0 && theirs.rate() > 0.1 {
		return ""
	}
	const format = "all of %d requests failed or have had no answer, against %d of %d for %s"
	return fmt.Sprintf(format, ours.all, theirs.bad, theirs.all, name)
}

func (s Sample) unserved() share {
	failed := s.failed()
	return share{bad: failed.bad + s.Overdue, all: failed.all + s.Overdue}
}
