package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

// Problemf returns a problem with a formatted message.
func Problemf(kind spec.ProblemKind, subject, format string, args ...any) spec.Problem {
	return spec.Problem{Kind: kind, Subject: subject, Message: secret.Redact(fmt.Sprintf(format, args...))}
}

// SubjectOf returns what a note is about, as "service/id".
func SubjectOf(n spec.Note) string { return valid.AsLabel(strings.Trim(n.Service+"/"+n.ID, "/")) }

type problemKey struct {
	kind    spec.ProblemKind
	subject string
}

func (k problemKey) began(message string) spec.Record {
	return spec.Record{Kind: spec.KindProblem, Message: fmt.Sprintf("%s %s: %s", k.kind, k.subject, message)}
}

func (k problemKey) ended() spec.Record {
	return spec.Record{Kind: spec.KindCleared, Message: fmt.Sprintf("%s %s", k.kind, k.subject)}
}

// Problems holds the conditions that the store does not show. The rest are derived from it.
type Problems struct {
	history *History

	mu     sync.Mutex
	raised map[problemKey]string
	// rejected holds what each owner's last snapshot had wrong.
	rejected map[string][]spec.Problem
	// notes holds the notes of each owner's last snapshot.
	notes map[string][]spec.Note
	// noteSources has the owners that have further notes.
	noteSources map[string]NoteSource
}

// A NoteSource returns notes that are no faults.
type NoteSource func() []spec.Note

func newProblems(h *History) *Problems {
	return &Problems{
		history:     h,
		raised:      map[problemKey]string{},
		rejected:    map[string][]spec.Problem{},
		notes:       map[string][]spec.Note{},
		noteSources: map[string]NoteSource{},
	}
}

// Forget clears what an owner's snapshots had wrong.
func (p *Problems) Forget(owner string) {
	p.note(owner, nil)
	_ = p.reject(owner, nil)
}

// Set raises a problem or, if err is nil, clears it. Only a change is recorded.
func (p *Problems) Set(kind spec.ProblemKind, subject string, err error) {
	key := problemKey{kind: kind, subject: subject}
	var message string
	if err != nil {
		message = escape.Line(secret.Redact(err.Error()))
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	_, was := p.raised[key]
	switch {
	case err == nil && was:
		delete(p.raised, key)
		p.history.Add(key.ended())
	case err != nil:
		p.raised[key] = message
		if !was {
			p.history.Add(key.began(message))
		}
	}
}

// reject replaces an owner's rejections, and returns the new ones as one error.
func (p *Problems) reject(owner string, rejections []rejection) error {
	return p.rejectWithin(owner, func(string) bool { return true }, rejections)
}

// rejectWithin replaces only those whose subjects pass a test.
func (p *Problems) rejectWithin(owner string, covers func(subject string) bool, rejections []rejection) error {
	var list []spec.Problem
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
	others := slices.DeleteFunc(p.rejected[owner], func(old spec.Problem) bool { return covers(old.Subject) })
	p.rejected[owner] = append(others, list...)
	if len(p.rejected[owner]) == 0 {
		delete(p.rejected, owner)
	}
	if len(errs) == 0 {
		return nil
	}
	return fault.Errorf(spec.ErrRejected, "%w", errors.Join(errs...))
}

// rejectAll is reject for all the rows of several owners.
func (p *Problems) rejectAll(byOwner map[string][]rejection) (err error) {
	for _, owner := range slices.Sorted(maps.Keys(byOwner)) {
		err = errors.Join(err, p.reject(owner, byOwner[owner]))
	}
	return err
}

// note replaces an owner's notes.
func (p *Problems) note(owner string, notes []spec.Note) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.announce(owner, faultsAmong(owner, p.notes[owner]), faultsAmong(owner, notes))
	p.notes[owner] = slices.Clone(notes)
	if len(notes) == 0 {
		delete(p.notes, owner)
	}
}

func faultsAmong(owner string, notes []spec.Note) (list []spec.Problem) {
	var seen set.Set[spec.Problem]
	for _, n := range notes {
		if !n.Fault {
			continue
		}
		p := Problemf(spec.ProblemRejected, SubjectOf(n), "from %s: %s", owner, escape.Line(n.Message))
		if seen.Add(p) {
			list = append(list, p)
		}
	}
	return list
}

// announce records the rejections that are new.
func (p *Problems) announce(owner string, old, now []spec.Problem) {
	var known set.Set[spec.Problem]
	for _, problem := range old {
		known.Add(problem)
	}
	var news []spec.Record
	for _, problem := range now {
		if !known.Has(problem) {
			message := problem.Subject + " " + problem.Message
			news = append(news, spec.Record{Kind: spec.KindRejected, Owner: owner, Message: message})
		}
	}
	p.history.Add(news...)
}

// About returns what owners' snapshots had wrong with one subject.
func (p *Problems) About(subject string) (found []spec.Problem) {
	for _, problem := range p.List() {
		if problem.Kind == spec.ProblemRejected && problem.Subject == subject {
			found = append(found, problem)
		}
	}
	return found
}

// AskForNotes sets where an owner has further notes. With nil, it has none.
func (p *Problems) AskForNotes(owner string, source NoteSource) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noteSources[owner] = source
	if source == nil {
		delete(p.noteSources, owner)
	}
}

// AllNotes returns the notes of each owner: those of its last snapshot, and then any further ones.
func (p *Problems) AllNotes() map[string][]spec.Note {
	p.mu.Lock()
	all, sources := maps.Clone(p.notes), maps.Clone(p.noteSources)
	p.mu.Unlock()
	for owner, source := range sources {
		all[owner] = slices.Concat(all[owner], source())
	}
	return all
}

// Notes returns, by owner, just those that snapshots have brought. They have all the faults.
func (p *Problems) Notes() map[string][]spec.Note {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.notes)
}

// List returns every problem, in no order.
func (p *Problems) List() (list []spec.Problem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for k, message := range p.raised {
		list = append(list, spec.Problem{Kind: k.kind, Subject: k.subject, Message: message})
	}
	for _, rejected := range p.rejected {
		list = append(list, rejected...)
	}
	for owner, notes := range p.notes {
		list = append(list, faultsAmong(owner, notes)...)
	}
	return list
}

func (p *Problems) rejectedOf(owner string) []spec.Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.rejected[owner])
}
