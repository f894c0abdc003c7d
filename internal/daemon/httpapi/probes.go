package httpapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/lbctl/lbctl/lb"
)

// longestFirstChecks bounds how long readiness waits for health checks, since new endpoints may keep coming.
const longestFirstChecks = 30 * time.Second

func unavailable(message string) error {
	return &Error{Status: http.StatusServiceUnavailable, Message: message}
}

// getHealth shows whether the loop turns.
func (a *API) getHealth(w http.ResponseWriter, _ *http.Request) error {
	if !a.Controller.Alive() {
		return unavailable("lbctl's loop has stopped turning")
	}
	_, _ = io.WriteString(w, "ok\n")
	return nil
}

// getReady shows whether HAProxy is serving. At first it also waits for the health checks
// and, with "sources" in the query, for the first report of every source.
func (a *API) getReady(w http.ResponseWriter, r *http.Request) error {
	if !a.Controller.Ready() {
		return unavailable("HAProxy is not confirmed to be serving")
	}
	gate := &a.started
	if r.URL.Query().Has("sources") {
		gate = &a.synced
		if !gate.passed.Load() && !a.haveSourcesSynced(r.Context()) {
			return unavailable("a source has not synced yet")
		}
	}
	if !gate.passed.Load() && !gate.pass(a.Controller.Status()) {
		return unavailable("the first health checks have not run yet")
	}
	return a.getHealth(w, r)
}

func (a *API) haveSourcesSynced(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	for _, s := range a.Controller.Status().Sources {
		err := a.Controller.Wait(ctx, s.Revision)
		applied := err == nil || errors.Is(err, lb.ErrRejected)
		if s.LastSync.IsZero() || !applied {
			return false
		}
	}
	return true
}

// A startGate is passed once. An endpoint or a source that is added later must not take a balancer out.
type startGate struct {
	passed  atomic.Bool
	reached atomic.Pointer[time.Time]
}

// pass reports whether the first health checks have decided, or have been waited for long enough.
func (g *startGate) pass(status lb.Status) bool {
	g.reached.CompareAndSwap(nil, new(time.Now()))
	if !status.AwaitsChecks || time.Since(*g.reached.Load()) > longestFirstChecks {
		g.passed.Store(true)
	}
	return g.passed.Load()
}
