package store

import (
	"iter"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/render"
)

// loopState implements [reconcile.State].
type loopState struct {
	view   View
	secret []byte
}

func (s loopState) Drains() iter.Seq[reconcile.Drain] {
	return func(yield func(reconcile.Drain) bool) {
		for e := range endpoints.All(s.view, byDrain) {
			server := haproxy.ServerName{Backend: e.Service, Server: e.Server}
			if !yield(reconcile.Drain{Drain: *e.Drain, Server: server, Cut: e.Cut}) {
				return
			}
		}
	}
}

func (s loopState) Readds() iter.Seq[reconcile.Readd] {
	return func(yield func(reconcile.Readd) bool) {
		for e := range endpoints.All(s.view, byPendingReload) {
			if !yield(reconcile.Readd{Name: e.Name(), Flapping: e.Flapping(time.Now())}) {
				return
			}
		}
	}
}

func (s loopState) RunStarts(backend string) map[string]time.Time {
	starts := map[string]time.Time{}
	for _, e := range s.view.Present(backend) {
		starts[e.Server] = e.Began
	}
	return starts
}

func (s loopState) Acceptance(backend string) reconcile.Acceptance {
	return s.view.Definition(backend).stage()
}

func (s loopState) Unserved(backend string) time.Duration { return s.view.unserved(backend) }

func (s loopState) DoubtWait(backend string) time.Duration { return s.view.doubtWait(backend) }

func (s loopState) Existing() map[string][]render.Server { return s.view.compileExisting() }

func (s loopState) Refused() []reconcile.RefusedService {
	var refused []reconcile.RefusedService
	for d := range definitions.All(s.view, byRefusal) {
		refused = append(refused, reconcile.RefusedService{
			Service: d.Service.Name,
			Owner:   d.Owner,
			Reason:  d.Reason,
			Compile: func() *render.Backend { return s.view.compileBackend(d.Refused, s.secret) },
		})
	}
	return refused
}

func (s loopState) Ejections() iter.Seq[reconcile.Ejection] {
	return func(yield func(reconcile.Ejection) bool) {
		for e := range endpoints.All(s.view, byEjection) {
			server := render.Server{Name: e.Server, Address: e.serverAddress(), Socket: e.Socket(), Weight: e.Weight}
			if !yield(reconcile.Ejection{Backend: e.Service, Server: server, Until: e.Ejection.Until}) {
				return
			}
		}
	}
}
