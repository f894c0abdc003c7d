package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/config"
	"github.com/lbctl/lbctl/lb"
)

const (
	maxEvents = 200_000
	// outageLimit is how long a change waits for an HAProxy that is down.
	outageLimit = 10 * time.Second
)

// API serves a Controller over HTTP.
type API struct {
	Controller *lb.Controller
	// Problems returns the daemon's own, to list with the Controller's. It may be nil.
	Problems func() []lb.Problem
}

// A handler writes its answer, or returns the error to answer with.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := error(&http.MaxBytesError{})
	if r.ContentLength <= config.MaxSize {
		r.Body = http.MaxBytesReader(w, r.Body, config.MaxSize)
		err = h(w, r)
	}
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		err = &Error{Status: http.StatusRequestEntityTooLarge, Message: "the request is larger than the limit of 64 MiB"}
	}
	if err != nil {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(statusOf(err))
		_ = json.NewEncoder(w).Encode(failure{Error: err.Error()})
	}
}

func reply[T any](w http.ResponseWriter, body T) error {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the client has gone
	return nil
}

func (a *API) routes() map[string]handler {
	return map[string]handler{
		"POST /v1/events":       a.postEvents,
		"POST /v1/drain":        a.postDrain,
		"PUT /v1/owners/{name}": a.putOwner,
		"GET /v1/status":        a.getStatus,
		"GET /v1/endpoints":     a.getEndpoints,
		"GET /healthz":          getHealth,
		"GET /readyz":           a.getReady,
	}
}

// Handler returns the API's routes. It does not check who calls.
func (a *API) Handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, h := range a.routes() {
		mux.Handle(pattern, h)
	}
	return mux
}

func (a *API) postEvents(w http.ResponseWriter, r *http.Request) error {
	decoder := strictDecoder(r.Body)
	if token, err := decoder.Token(); token != json.Delim('[') {
		return malformed("a JSON array of events", err)
	}
	var events []lb.Event
	for who := caller(r); decoder.More(); {
		if len(events) == maxEvents {
			return badRequest("there are more events than the limit of %d", maxEvents)
		}
		var sent Event
		if err := decoder.Decode(&sent); err != nil {
			return malformed("a JSON array of events", err)
		}
		event, err := sent.decode(who, "POST /v1/events")
		if err != nil {
			return err
		}
		events = append(events, event)
	}
	if _, err := decoder.Token(); err != nil || decoder.More() {
		return malformed("one whole JSON array", err)
	}
	revision, err := a.Controller.Apply(events...)
	if err != nil {
		return err
	}
	if err := a.confirm(r, revision); err != nil {
		return err
	}
	return reply(w, Applied{Revision: revision})
}

// putOwner takes a services document, in JSON or YAML. The query may give a cause, and the file's name for errors.
func (a *API) putOwner(w http.ResponseWriter, r *http.Request) error {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	query := r.URL.Query()
	snapshot, err := config.ParseServices(cmp.Or(query.Get("file"), "body"), data)
	if err != nil {
		return err
	}
	snapshot.Caller, snapshot.Cause = caller(r), cmp.Or(query.Get("cause"), "PUT "+r.URL.Path)
	revision, err := a.Controller.Owner(r.PathValue("name")).Replace(snapshot)
	if err == nil || errors.Is(err, lb.ErrRejected) {
		err = errors.Join(err, a.confirm(r, revision))
	}
	if errors.Is(err, lb.ErrRejected) {
		return fmt.Errorf("the rest was applied, but this was rejected, and stays as it was:\n%w", err)
	} else if err != nil {
		return err
	}
	return reply(w, Applied{Revision: revision, Problems: a.Controller.Owner(r.PathValue("name")).Rejected()})
}

func strictDecoder(body io.Reader) *json.Decoder {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	return decoder
}

func malformed(expected string, err error) error {
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		return err
	}
	if err == nil {
		return badRequest("the body must be %s", expected)
	}
	return badRequest("the body must be %s: %v", expected, err)
}

// confirm waits until a revision is stored and live.
func (a *API) confirm(r *http.Request, revision lb.Revision) error {
	for {
		ctx, cancel := context.WithTimeout(r.Context(), outageLimit)
		err := a.Controller.Wait(ctx, revision)
		cancel()
		switch {
		case errors.Is(err, lb.ErrUnreachable):
			return fmt.Errorf("the change is stored, and waits for HAProxy: %w", err)
		case !errors.Is(err, context.DeadlineExceeded):
			return err
		}
	}
}

// postDrain answers with a line of JSON each time the work in flight changes.
func (a *API) postDrain(w http.ResponseWriter, r *http.Request) error {
	var sent Event
	if err := strictDecoder(r.Body).Decode(&sent); err != nil {
		return malformed("one event", err)
	}
	e, err := sent.decode(caller(r), "POST /v1/drain")
	if err != nil {
		return err
	}
	if e.Type != lb.Drain && e.Type != lb.Hold {
		return badRequest("type must be drain or hold")
	}
	begun := false
	send := func(update DrainUpdate) {
		begun = true
		w.Header().Set("Content-Type", "application/x-ndjson")
		_ = json.NewEncoder(w).Encode(update)
		_ = http.NewResponseController(w).Flush()
	}
	selector := lb.Selector{Service: e.Service, ID: e.ID, Owner: e.Owner, Node: e.Node, Address: e.Address}
	result, err := a.Controller.Drain(r.Context(), selector, lb.DrainOptions{
		Hold: e.Type == lb.Hold, Run: e.Run, Timeout: e.Timeout, Cut: e.Cut, Caller: e.Caller, Cause: e.Cause,
		Progress: func(progress drain.Result) { send(DrainUpdate{Result: progress}) },
	})
	switch {
	case err == nil:
		send(DrainUpdate{Result: result})
	case begun:
		send(DrainUpdate{Error: err.Error()})
	default:
		return err
	}
	return nil
}

func (a *API) status() lb.Status {
	status := a.Controller.Status()
	if a.Problems != nil {
		status.Problems = append(status.Problems, a.Problems()...)
	}
	return status
}

func (a *API) getStatus(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, a.status())
}

// getEndpoints takes a selector, and may wait as long as "wait" says for all of them to serve.
func (a *API) getEndpoints(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	selector := selectorFrom(query)
	if query.Has("wait") {
		limit, err := config.ParseDuration(query.Get("wait"))
		if err != nil {
			return badRequest("wait: %v", err)
		}
		ctx, cancel := context.WithTimeoutCause(r.Context(), limit, fmt.Errorf("gave up after %s", limit))
		defer cancel()
		if err := a.Controller.WaitServing(ctx, selector); err != nil {
			return err
		}
	}
	endpoints, err := a.Controller.Endpoints(selector)
	if err != nil {
		return err
	}
	return reply(w, endpoints)
}

func getHealth(w http.ResponseWriter, _ *http.Request) error {
	_, _ = io.WriteString(w, "ok\n")
	return nil
}

func (a *API) getReady(w http.ResponseWriter, r *http.Request) error {
	if !a.Controller.Ready() {
		return &Error{Status: http.StatusServiceUnavailable, Message: "HAProxy is not confirmed to be serving"}
	}
	return getHealth(w, r)
}
