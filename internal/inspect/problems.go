package inspect

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb/spec"
)

// harmful has the kinds of problem that cost requests or stop changes, the worst last.
var harmful = []spec.ProblemKind{
	spec.ProblemSourceFailing, spec.ProblemRejected, spec.ProblemReloadFailed, spec.ProblemNodeUnreachable,
	spec.ProblemCertificateInvalid, spec.ProblemServiceUnserved, spec.ProblemStalled, spec.ProblemHAProxyUnreachable,
}

// problems returns, the worst first, those that have been raised, and those that are derived from some services,
// which may be all.
func (q Inquiry) problems(services []serviceView, areAll bool) []spec.Problem {
	list := append([]spec.Problem{}, q.derivedFrom(services, areAll)...) // JSON has [] for none
	list = append(list, q.store.Problems().List()...)
	slices.SortFunc(list, func(a, b spec.Problem) int {
		byHarm := slices.Index(harmful, b.Kind) - slices.Index(harmful, a.Kind)
		return cmp.Or(byHarm, cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Message, b.Message))
	})
	return list
}

// RecordProblems records the problems that are derived, and not raised, as they begin and end, until ctx does.
func RecordProblems(ctx context.Context, s *store.Store) {
	const longestRest = 30 * time.Second // some begin and end with time alone
	var review store.Review
	var lastRecord uint64
	var looked time.Time
	for wake.Pause(ctx, s.View().Setup().AuditInterval) {
		quiet := s.History().Latest() == lastRecord && len(review.Seen) == len(review.Recorded)
		if quiet && s.Alive() && time.Since(looked) < longestRest {
			continue
		}
		lastRecord = s.History().Latest()
		looked = time.Now()
		derived := New(s).DerivedProblems()
		s.History().Add(review.Look(derived)...)
	}
}
