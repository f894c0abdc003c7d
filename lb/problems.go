package lb

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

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
		if p.raised[k] = oneLine(err.Error()); !was {
			p.history.add(Record{Kind: KindProblem, Message: fmt.Sprintf("%s %s: %s", kind, subject, p.raised[k])})
		}
	}
}

// reject replaces those of an owner's rejections whose subjects begin with scope, and returns the new ones as one error.
func (p *problems) reject(owner, scope string, rejections []rejection) error {
	var list []Problem
	var errs []error
	for _, r := range rejections {
		if errs = append(errs, fmt.Errorf("%s: %w", r.subject, r.err)); !errors.As(r.err, new(refusedAgain)) {
			list = append(list, r.problem(owner))
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.announce(owner, p.rejected[owner], list)
	others := slices.DeleteFunc(p.rejected[owner], func(old Problem) bool { return strings.HasPrefix(old.Subject, scope) })
	if p.rejected[owner] = append(others, list...); len(p.rejected[owner]) == 0 {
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
	if p.notes[owner] = slices.Clone(notes); len(notes) == 0 {
		delete(p.notes, owner)
	}
}

func faultsAmong(owner string, notes []Note) (list []Problem) {
	var seen set[Problem]
	for _, n := range notes {
		if p := (Problem{Kind: ProblemRejected, Subject: n.subject(), Message: "from " + owner + ": " + oneLine(n.Message)}); n.Fault && seen.add(p) {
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
			news = append(news, Record{Kind: KindRejected, Owner: owner, Message: problem.Subject + " " + problem.Message})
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

func (c *Controller) listProblems(v view, r report) []Problem {
	list := append(append(v.problems(r), c.rivalries.problems()...), c.problems.list()...)
	slices.SortFunc(list, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Message, b.Message))
	})
	return list
}

// problems derives those that the store shows.
func (v view) problems(r report) []Problem {
	list := []Problem{}
	add := func(kind ProblemKind, subject, format string, args ...any) {
		list = append(list, Problem{Kind: kind, Subject: subject, Message: fmt.Sprintf(format, args...)})
	}
	if s := v.settings(); s.Refused != nil {
		add(ProblemReloadFailed, "config", "the last good listeners and snippets stay in force: %s", s.Reason)
		add(ProblemRejected, "config", "its new listeners or snippets cannot be loaded: %s", s.Reason)
	}
	if gap := v.fleet().Gap; gap != "" {
		add(ProblemRejected, "fleet", "this member lacks a shared change: %s; make room, and restart it", gap)
	}
	now := time.Now()
	type tally struct{ passing, failing int }
	nodes, passingAnywhere := map[string]tally{}, false
	for _, name := range v.allServices() {
		s, states := v.look(name, r), map[State]int{}
		for _, e := range s.rows {
			state, _ := s.state(e)
			states[state]++
			if rival := s.rivals[e]; rival != nil {
				add(ProblemAddressConflict, name, "%s (owner %s) and %s (owner %s) both have the address %s, which gets one share of the traffic",
					e.ID, e.Owner, rival.ID, rival.Owner, e.Target)
			}
			if e.flapping(now) {
				add(ProblemFlapping, e.name(), "it keeps going and coming back, so its forced reloads are spaced out and its changes are not logged")
			}
			if e.Unresolved != "" {
				add(ProblemRejected, e.name(), "%s", e.Unresolved)
			}
			if s.definition == nil || !s.loaded || !e.live() || s.definition.Service.Health.Type == HealthNone {
				continue
			}
			t := nodes[e.Node]
			if e.Health == passing {
				t.passing, passingAnywhere = t.passing+1, true
			} else if e.Health == failing || now.Sub(e.Since) > s.definition.Service.Health.patience() {
				t.failing++
			}
			nodes[e.Node] = t
		}
		if len(s.rows) > 0 && states[Serving] == 0 && s.loaded {
			add(ProblemServiceUnserved, name, "no endpoint is serving: %s", countStates(states))
		}
		list = append(list, v.rejected(name)...)
	}
	for node, t := range nodes {
		if node != "" && t.failing > 0 && t.passing == 0 && passingAnywhere {
			add(ProblemNodeUnreachable, node, "all %d of its checked endpoints fail, while endpoints elsewhere pass", t.failing)
		}
	}
	return list
}

// patience is how long an endpoint may be starting before its check counts as failing.
func (h Health) patience() time.Duration {
	check := h.check()
	return time.Duration(check.Rise+1) * check.Interval
}

// rejected returns a problem for each thing that HAProxy refused, or that is overruled, in a service.
func (v view) rejected(service string) (list []Problem) {
	for d := range definitions.all(v, byRefusal, service) {
		list = append(list, Problem{Kind: ProblemRejected, Subject: service, Message: fmt.Sprintf("from %s: %s", d.Owner, d.Reason)})
	}
	for _, message := range v.overruled(service) {
		list = append(list, Problem{Kind: ProblemRejected, Subject: service, Message: message})
	}
	return list
}

// overruled describes what owners have asked of a service that is not in force.
func (v view) overruled(service string) []string {
	winner := v.definition(service)
	if winner == nil {
		return nil
	}
	var messages []string
	for d := range definitions.all(v, primary, service) {
		if d != winner && !d.Bare && !d.Void && !bytes.Equal(d.Service.spec(), winner.Service.spec()) {
			messages = append(messages, fmt.Sprintf("%s defines it differently from %s, whose definition is in force", d.Owner, winner.Owner))
		}
	}
	listeners := v.settings().listeners()
	for _, r := range winner.Service.Routes {
		if err := r.validate(listeners, winner.Service.mode(listeners)); err != nil {
			messages = append(messages, "a route is left out: "+err.Error())
		}
	}
	for _, r := range winner.Service.Routes {
		for _, share := range r.Split {
			if !v.canShare(&winner.Service, share.Service) {
				messages = append(messages, fmt.Sprintf("a route is split to %s, which does not exist or has another protocol; the others get its share", share.Service))
			}
		}
	}
	for c := range claims.all(v, byService, service) {
		if first := v.route(c.routeKey); first != c {
			messages = append(messages, fmt.Sprintf("its route %s%s on %s belongs to the service %s, which claimed it first",
				c.Route.Host, cmp.Or(c.Route.Path, "/"), c.Listener, first.Service))
		}
	}
	return messages
}

// reviewProblems records each derived problem when it has lasted through two looks, and when it ends.
func (c *Controller) reviewProblems(ctx context.Context) {
	const reviewLimit = 30 * time.Second // some begin and end with time alone
	var seen, recorded set[problemKey]
	var looked time.Time
	for last := uint64(0); wake.Pause(ctx, c.store.view().settings().AuditInterval); {
		if c.history.latest() == last && len(seen) == len(recorded) && time.Since(looked) < reviewLimit {
			continue // nothing has happened
		}
		last, looked = c.history.latest(), time.Now()
		var now set[problemKey]
		var news []Record
		for _, p := range append(c.store.view().problems(c.progress.latest()), c.rivalries.problems()...) {
			if k := (problemKey{kind: p.Kind, subject: p.Subject}); now.add(k) && seen.has(k) && recorded.add(k) {
				news = append(news, Record{Kind: KindProblem, Message: fmt.Sprintf("%s %s: %s", p.Kind, p.Subject, p.Message)})
			}
		}
		for k := range recorded {
			if !now.has(k) {
				delete(recorded, k)
				news = append(news, Record{Kind: KindCleared, Message: fmt.Sprintf("%s %s", k.kind, k.subject)})
			}
		}
		seen = now
		c.history.add(news...)
	}
}
