package lb

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
)

func (c *Controller) listProblems(v view, r reconcile.Report) []Problem {
	list := append(c.derivedProblems(v, r), c.problems.list()...)
	slices.SortFunc(list, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Message, b.Message))
	})
	return list
}

// derivedProblems returns those that nobody raises, since they follow from the present state.
func (c *Controller) derivedProblems(v view, r reconcile.Report) []Problem {
	list := append(v.problems(r), c.rivalries.problems()...)
	if !c.Alive() {
		list = append(list, problemf(ProblemStalled, "lbctl", "%v", errStalled))
	}
	return list
}

var errStalled = errors.New("its loop has stopped turning, so no change reaches HAProxy; the disk may be hanging")

// reviewProblems records the problems that are derived, and not raised, as they begin and end, until ctx does.
func (c *Controller) reviewProblems(ctx context.Context) {
	const longestRest = 30 * time.Second // some begin and end with time alone
	var review problemReview
	var lastRecord uint64
	var looked time.Time
	for wake.Pause(ctx, c.store.view().settings().AuditInterval) {
		quiet := c.history.latest() == lastRecord && len(review.seen) == len(review.recorded)
		if quiet && c.Alive() && time.Since(looked) < longestRest {
			continue
		}
		lastRecord = c.history.latest()
		looked = time.Now()
		derived := c.derivedProblems(c.store.view(), c.progress.latest())
		c.history.add(review.look(derived)...)
	}
}

// A problemReview remembers the problems of the last look, and those that have been recorded.
type problemReview struct{ seen, recorded set.Set[problemKey] }

// look returns a record for each problem that has now lasted through two looks, and for each that has ended.
func (r *problemReview) look(problems []Problem) (news []Record) {
	var now set.Set[problemKey]
	for _, p := range problems {
		key := problemKey{kind: p.Kind, subject: p.Subject}
		now.Add(key)
		if r.seen.Has(key) && !r.recorded.Has(key) {
			r.recorded.Add(key)
			news = append(news, key.began(p.Message))
		}
	}
	for key := range r.recorded {
		if !now.Has(key) {
			delete(r.recorded, key)
			news = append(news, key.ended())
		}
	}
	r.seen = now
	return news
}
