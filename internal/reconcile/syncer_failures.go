package reconcile

import (
	"errors"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// settle notes how an attempt on a subject went, and reports whether the socket is done with it.
func (s *syncer) settle(sub subject, err error) bool {
	if err == nil {
		delete(s.failures, sub)
		s.tellRepairs(sub)
		return true
	}
	f := s.failures[sub]
	if f == nil {
		f = &failure{since: time.Now()}
		s.failures[sub] = f
	}
	f.tries++
	f.err = err
	if f.final || f.isHopeless() {
		f.final = true
		s.alarm.soon()
	}
	return f.final
}

func (f *failure) isHopeless() bool {
	switch {
	case errors.As(f.err, new(needsReload)):
		return true
	case errors.As(f.err, new(haproxy.Refusal)):
		return f.tries > 1 // the first may come of drift, which the read-back has now shown
	default:
		return f.tries > 3 && time.Since(f.since) > time.Second // HAProxy 3 applies a new address only after it replies
	}
}

// hasGivenUp reports whether a subject is left for a reload to put right.
func (s *syncer) hasGivenUp(sub subject) bool {
	f := s.failures[sub]
	return f != nil && f.final
}

// reloadReasons has a reason for each subject that the socket has given up on.
func (s *syncer) reloadReasons() []string {
	var reasons []string
	for _, f := range s.failures {
		if f.final {
			reasons = append(reasons, "the socket could not make a change: "+f.err.Error())
		}
	}
	return reasons
}

// serversAwaitReload reports whether only a reload can give a backend the servers that it should have.
func (s *syncer) serversAwaitReload(name string) bool {
	has := s.models.running.backends[name] != nil
	wanted := s.models.want.backends[name] != nil
	return has != wanted && s.models.needsReload(name) || s.hasGivenUp(subject{backend: name})
}

func (s *syncer) certificatesAwaitReload() bool {
	return slices.ContainsFunc(s.models.running.frontends, func(f render.Frontend) bool {
		return s.hasGivenUp(subject{certificates: f.Name})
	})
}

// expectRepair keeps what the audit found, to tell of it once it has been put right.
func (s *syncer) expectRepair(sub subject, repairs ...Repair) {
	s.repairs[sub] = append(s.repairs[sub], repairs...)
	s.alarm.soon()
}

func (s *syncer) tellRepairs(sub subject) {
	if repairs := s.repairs[sub]; len(repairs) > 0 {
		s.store.Observe(repairs)
	}
	delete(s.repairs, sub)
}

// noteBrokenExchange has the next sync read HAProxy first, since it may have run any part of another's commands.
func (s *syncer) noteBrokenExchange() { s.unsure = true }

// markLoaded notes that a new worker has put everything right.
func (s *syncer) markLoaded() {
	clear(s.failures)
	s.unsure = false
	s.unruled = nil
	for sub := range s.repairs {
		s.tellRepairs(sub)
	}
}
