package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb/spec"
)

// A draft is an explanation that is being written, step by step.
type draft spec.Explanation

func words(format string, args ...any) string {
	return escape.Line(secret.Redact(fmt.Sprintf(format, args...)))
}

func (x *draft) pass(stage, format string, args ...any) {
	x.OK = x.OK || len(x.Steps) == 0
	x.Steps = append(x.Steps, spec.Step{Stage: stage, OK: true, Detail: words(format, args...)})
}

func (x *draft) stop(stage, cure, format string, args ...any) {
	x.OK = false
	x.Cure = cmp.Or(x.Cure, secret.Redact(cure))
	x.Steps = append(x.Steps, spec.Step{Stage: stage, Detail: words(format, args...)})
}

// qualify keeps the first caveat, which is the first that a request meets.
func (x *draft) qualify(format string, args ...any) {
	x.Caveat = cmp.Or(x.Caveat, words(format, args...))
}

// Verdict returns the headline of an explanation.
func Verdict(x spec.Explanation) string {
	i := slices.IndexFunc(x.Steps, func(s spec.Step) bool { return !s.OK })
	if i < 0 {
		return cmp.Or(x.Caveat, "gets traffic")
	}
	verdict := "stops at: " + x.Steps[i].Stage
	if x.Status > 0 {
		verdict += fmt.Sprint(", with ", x.Status)
	}
	if x.Caveat == rules.DoubtfulClient && x.Status != http.StatusForbidden {
		verdict = x.Caveat + ", and otherwise " + verdict
	}
	return verdict
}

func withVerdicts(found []spec.Explanation) []spec.Explanation {
	for i, x := range found {
		found[i].Verdict = Verdict(x)
	}
	return found
}

// Explain follows a subject from its source to HAProxy's live state.
func (q Inquiry) Explain(ctx context.Context, subject string) ([]spec.Explanation, error) {
	if strings.Contains(subject, "://") {
		return q.ExplainRequest(ctx, spec.Request{URL: subject})
	}
	stored := q.stored(ctx, subject)
	bears := func(n spec.Note) bool { return bearsOn(n, subject, stored) }
	found := slices.Concat(stored, explainNotes(q.store.Problems().AllNotes(), bears))
	if len(found) == 0 {
		return nil, q.unknown(subject)
	}
	return withVerdicts(found), nil
}

// stored explains what the store has by some name. "node NAME" is for a node that has a service's name.
func (q Inquiry) stored(ctx context.Context, subject string) (found []spec.Explanation) {
	if node, isNode := strings.CutPrefix(subject, "node "); isNode {
		return q.allEndpoints(ctx, func(e *store.Endpoint) bool { return e.Node == node })
	}
	switch name, id, _ := strings.Cut(subject, "/"); {
	case name == "" && id == "":
		return nil
	case id != "" && q.HasService(name):
		return q.endpoints(ctx, name, func(e *store.Endpoint) bool { return store.KnownAs(e.ID, id) })
	case q.HasService(name):
		all := q.endpoints(ctx, name, func(*store.Endpoint) bool { return true })
		return append([]spec.Explanation{q.service(ctx, name)}, all...)
	default:
		return q.allEndpoints(ctx, func(e *store.Endpoint) bool {
			return store.KnownAs(e.ID, subject) || e.Node == subject || e.Address == subject
		})
	}
}

func (q Inquiry) allEndpoints(ctx context.Context, wanted func(*store.Endpoint) bool) (found []spec.Explanation) {
	for _, service := range q.AllServices() {
		found = append(found, q.endpoints(ctx, service, wanted)...)
	}
	return found
}

// bearsOn reports whether a note adds anything to what has been explained of a subject.
func bearsOn(n spec.Note, subject string, explained []spec.Explanation) bool {
	if len(explained) > 0 {
		covered := slices.ContainsFunc(explained, func(x spec.Explanation) bool { return x.ID == n.ID })
		return n.Service == subject && n.ID != "" && !covered
	}
	name, id, _ := strings.Cut(subject, "/")
	_, object, _ := strings.Cut(n.ID, " ") // as in "ingress default/shop"
	named := n.ID == subject || n.Service == subject || object == subject
	return subject != "" && (named || store.KnownAs(n.ID, cmp.Or(id, name)))
}

func (q Inquiry) unknown(subject string) error {
	service, id, _ := strings.Cut(subject, "/")
	if e := q.AnyEndpoint(service, id); e != nil {
		const removed = `%s has been removed by its owner, %s: "lbctl events --service %s" tells when and why`
		return fault.Errorf(spec.ErrNotFound, removed, subject, e.Owner, service)
	}
	names := q.AllServices()
	if slices.Contains(names, service) {
		return q.NotFound(spec.Selector{Service: service, ID: id})
	}
	hint := cmp.Or(store.Suggest(service, names), "; a URL begins with http://")
	return fault.Errorf(spec.ErrNotFound, "%.300q is no service, endpoint or node, and no source has seen it%s", subject, hint)
}

// explainNotes explains some of what the sources have seen, and did not act on. It takes the notes by their owners.
func explainNotes(notes map[string][]spec.Note, wanted func(spec.Note) bool) (found []spec.Explanation) {
	for _, owner := range slices.Sorted(maps.Keys(notes)) {
		for _, n := range notes[owner] {
			if !wanted(n) {
				continue
			}
			x := draft{Subject: store.SubjectOf(n), By: owner}
			cure := "mend what that line names, in its labels or wherever it is defined"
			x.stop("source", cure, "%s has seen it, but: %s", owner, n.Message)
			found = append(found, spec.Explanation(x))
		}
	}
	return found
}
