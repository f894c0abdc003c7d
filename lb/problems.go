package lb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
)

// Problem is a condition that needs someone's attention. It clears itself when it ends.
type Problem struct {
	Kind ProblemKind `json:"kind"`
	// Subject is the service, endpoint, node, owner or part that it is about.
	Subject string `json:"subject"`
	Message string `json:"message"`
}

// ProblemKind is the kind of a [Problem]. Later releases may add kinds.
type ProblemKind string

// The kinds of problem.
const (
	ProblemServiceUnserved    ProblemKind = "service-unserved"    // it has endpoints, and none is serving
	ProblemNodeUnreachable    ProblemKind = "node-unreachable"    // all its checked endpoints fail, while others pass
	ProblemAddressConflict    ProblemKind = "address-conflict"    // two live endpoints of a service have one address
	ProblemOwnerConflict      ProblemKind = "owner-conflict"      // two writers with one owner name keep undoing each other
	ProblemFlapping           ProblemKind = "flapping"            // an endpoint keeps going and coming back
	ProblemSourceFailing      ProblemKind = "source-failing"      // its last state is serving
	ProblemRejected           ProblemKind = "rejected"            // a definition or route is not in force
	ProblemReloadFailed       ProblemKind = "reload-failed"       // the last good config is serving
	ProblemHAProxyUnreachable ProblemKind = "haproxy-unreachable" // it has exited, or does not answer
	ProblemConnectionsCut     ProblemKind = "connections-cut"     // a reload had to end an old worker that was in use; it clears after ten minutes
	ProblemStorageFailing     ProblemKind = "storage-failing"     // the state folder cannot be written
)

type problemKey struct {
	kind    ProblemKind
	subject string
}

// problems holds the conditions that the store does not show. The rest are derived from it.
type problems struct {
	history *history

	mu     sync.Mutex
	raised map[problemKey]string
	// rejected holds what each owner's last snapshot had wrong.
	rejected map[string][]Problem
	// notes holds those of each owner's last snapshot.
	notes map[string][]Note
}

func newProblems(h *history) *problems {
	return &problems{history: h, raised: map[problemKey]string{}, rejected: map[string][]Problem{}, notes: map[string][]Note{}}
}

// forget clears what an owner's snapshots had wrong.
func (p *problems) forget(owner string) {
	p.note(owner, nil)
	_ = p.reject(owner, "", nil)
}

// set raises a problem or, if err is nil, clears it. Only a change is recorded.
func (p *problems) set(kind ProblemKind, subject string, err error) {
	k := problemKey{kind: kind, subject: subject}
	p.mu.Lock()
	defer p.mu.Unlock()
	_, was := p.raised[k]
	switch {
	case err == nil && was:
		delete(p.raised, k)
		p.history.add(Record{Kind: KindCleared, Message: fmt.Sprintf("%s %s", kind, subject)})
	case err != nil:
		p.raised[k] = escape.Line(err.Error())
		if !was {
			p.history.add(Record{Kind: KindProblem, Message: fmt.Sprintf("%s %s: %s", kind, subject, p.raised[k])})
		}
	}
}

// reject replaces those of an owner's rejections whose subjects begin with scope, and returns the new ones as one error.
func (p *problems) reject(owner, scope string, rejections []rejection) error {
	var list []Problem
	var errs []error
	for _, r := range rejections {
		errs = append(errs, fmt.Errorf("%s: %w", r.subject, r.err))
		if !errors.As(r.err, new(refusedAgain)) {
			list = append(list, r.problem(owner))
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.announce(owner, p.rejected[owner], list)
	others := slices.DeleteFunc(p.rejected[owner], func(old Problem) bool { return strings.HasPrefix(old.Subject, scope) })
	p.rejected[owner] = append(others, list...)
	if len(p.rejected[owner]) == 0 {
		delete(p.rejected, owner)
	}
	if len(errs) == 0 {
		return nil
	}
	return errorf(ErrRejected, "%w", errors.Join(errs...))
}

// note replaces an owner's notes.
func (p *problems) note(owner string, notes []Note) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.announce(owner, faultsAmong(owner, p.notes[owner]), faultsAmong(owner, notes))
	p.notes[owner] = slices.Clone(notes)
	if len(notes) == 0 {
		delete(p.notes, owner)
	}
}

func faultsAmong(owner string, notes []Note) (list []Problem) {
	var seen set.Set[Problem]
	for _, n := range notes {
		if p := (Problem{
			Kind:    ProblemRejected,
			Subject: n.subject(),
			Message: "from " + owner + ": " + escape.Line(n.Message),
		}); n.Fault && seen.Add(p) {
			list = append(list, p)
		}
	}
	return list
}

// announce records the rejections that are new.
func (p *problems) announce(owner string, old, now []Problem) {
	var news []Record
	for _, problem := range now {
		if !slices.Contains(old, problem) {
			news = append(news, Record{
				Kind:    KindRejected,
				Owner:   owner,
				Message: problem.Subject + " " + problem.Message,
			})
		}
	}
	p.history.add(news...)
}

// about returns what owners' snapshots had wrong with one subject.
func (p *problems) about(subject string) []Problem {
	return slices.DeleteFunc(p.list(), func(problem Problem) bool { return problem.Kind != ProblemRejected || problem.Subject != subject })
}

func (p *problems) allNotes() map[string][]Note {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.notes)
}

func (p *problems) list() (list []Problem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for k, message := range p.raised {
		list = append(list, Problem{Kind: k.kind, Subject: k.subject, Message: message})
	}
	for _, rejected := range p.rejected {
		list = append(list, rejected...)
	}
	for owner, notes := range p.notes {
		list = append(list, faultsAmong(owner, notes)...)
	}
	return list
}

func (p *problems) rejectedOf(owner string) []Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.rejected[owner])
}

func (c *Controller) listProblems(v view, r reconcile.Report) []Problem {
	list := append(append(v.problems(r), c.rivalries.problems()...), c.problems.list()...)
	slices.SortFunc(list, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Message, b.Message))
	})
	return list
}

// reviewProblems records each derived problem when it has lasted through two looks, and when it ends.
func (c *Controller) reviewProblems(ctx context.Context) {
	const reviewLimit = 30 * time.Second // some begin and end with time alone
	var seen, recorded set.Set[problemKey]
	var looked time.Time
	for last := uint64(0); wake.Pause(ctx, c.store.view().settings().AuditInterval); {
		if c.history.latest() == last && len(seen) == len(recorded) && time.Since(looked) < reviewLimit {
			continue // nothing has happened
		}
		last = c.history.latest()
		looked = time.Now()
		var now set.Set[problemKey]
		var news []Record
		for _, p := range append(c.store.view().problems(c.progress.latest()), c.rivalries.problems()...) {
			if k := (problemKey{kind: p.Kind, subject: p.Subject}); now.Add(k) && seen.Has(k) && recorded.Add(k) {
				news = append(news, Record{Kind: KindProblem, Message: fmt.Sprintf("%s %s: %s", p.Kind, p.Subject, p.Message)})
			}
		}
		for k := range recorded {
			if !now.Has(k) {
				delete(recorded, k)
				news = append(news, Record{Kind: KindCleared, Message: fmt.Sprintf("%s %s", k.kind, k.subject)})
			}
		}
		seen = now
		c.history.add(news...)
	}
}
