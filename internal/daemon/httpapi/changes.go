package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/lb"
)

const maxEvents = 200_000

// A changer makes changes, and returns when they are confirmed: a [fleet.Member], or a standalone.
type changer interface {
	Apply(context.Context, ...lb.Event) (lb.Revision, error)
	Replace(ctx context.Context, owner string, snapshot lb.Snapshot) (lb.Revision, error)
	Restore(ctx context.Context, backup []byte, caller string) (lb.Revision, error)
	Drain(context.Context, lb.Selector, lb.DrainOptions) (drain.Result, error)
	WaitServing(context.Context, lb.Selector) error
}

func (a *API) changer() changer {
	if a.Fleet != nil {
		return a.Fleet
	}
	return standalone{a.Controller}
}

// standalone is a Controller that is in no fleet.
type standalone struct{ *lb.Controller }

func (c standalone) Apply(ctx context.Context, events ...lb.Event) (lb.Revision, error) {
	revision, err := c.ApplyContext(ctx, events...)
	return c.confirm(ctx, revision, err)
}

func (c standalone) Replace(ctx context.Context, owner string, snapshot lb.Snapshot) (lb.Revision, error) {
	revision, err := c.Owner(owner).ReplaceContext(ctx, snapshot)
	return c.confirm(ctx, revision, err)
}

func (c standalone) Restore(ctx context.Context, backup []byte, caller string) (lb.Revision, error) {
	revision, err := c.Controller.Restore(ctx, backup, caller)
	return c.confirm(ctx, revision, err)
}

// confirm waits for a change that was made, if only in part, and adds to its error.
func (c standalone) confirm(ctx context.Context, revision lb.Revision, err error) (lb.Revision, error) {
	if err == nil || errors.Is(err, lb.ErrRejected) {
		err = errors.Join(err, lb.StoreOf(c.Controller).Confirm(ctx, revision))
	}
	return revision, err
}

func (a *API) postEvents(w http.ResponseWriter, r *http.Request) error {
	body, done, err := admit(w, r)
	if err != nil {
		return err
	}
	defer done()

	decoder := strictDecoder(body)
	if token, err := decoder.Token(); token != json.Delim('[') {
		return malformed("a JSON array of events", err)
	}
	who := caller(r)
	var events []lb.Event
	for decoder.More() {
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

	revision, err := a.changer().Apply(r.Context(), events...)
	if err != nil {
		return err
	}
	return reply(w, Applied{Revision: revision})
}

// documentName is what errors call a request's document. The query may give a file's name.
func documentName(r *http.Request) string {
	return cmp.Or(r.URL.Query().Get("file"), "body")
}

func (a *API) putOwner(w http.ResponseWriter, r *http.Request) error {
	body, done, err := admit(w, r)
	if err != nil {
		return err
	}
	defer done()

	snapshot, err := config.ParseServices(documentName(r), body)
	if err != nil {
		return err
	}
	snapshot.Caller = caller(r)
	snapshot.Cause = cmp.Or(r.URL.Query().Get("cause"), "PUT "+r.URL.Path)
	revision, err := a.changer().Replace(r.Context(), r.PathValue("name"), snapshot)
	if errors.Is(err, lb.ErrRejected) {
		return fmt.Errorf("the rest was applied, but this was rejected, and stays as it was:\n%w", err)
	}
	if err != nil {
		return err
	}
	return reply(w, Applied{Revision: revision, Problems: a.Controller.Owner(r.PathValue("name")).Rejected()})
}

func strictDecoder(body []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	return decoder
}

func malformed(expected string, err error) error {
	if err == nil {
		return badRequest("the body must be %s", expected)
	}
	return badRequest("the body must be %s: %.300v", expected, err)
}

// postDrain answers with a line of JSON each time the work in flight changes.
func (a *API) postDrain(w http.ResponseWriter, r *http.Request) error {
	body, done, err := admit(w, r)
	if err != nil {
		return err
	}
	defer done()

	var sent Event
	if err := strictDecoder(body).Decode(&sent); err != nil {
		return malformed("one event", err)
	}
	e, err := sent.decode(caller(r), "POST /v1/drain")
	if err != nil {
		return err
	}
	if e.Type != lb.Drain && e.Type != lb.Hold {
		return badRequest("type must be drain or hold")
	}

	streaming := false
	send := func(update DrainUpdate) {
		streaming = true
		stream(w, update)
	}
	selector := lb.Selector{Service: e.Service, ID: e.ID, Owner: e.Owner, Node: e.Node, Address: e.Address}
	result, err := a.changer().Drain(r.Context(), selector, lb.DrainOptions{
		Hold:     e.Type == lb.Hold,
		Run:      e.Run,
		Timeout:  e.Timeout,
		Cut:      e.Cut,
		Caller:   e.Caller,
		Cause:    e.Cause,
		Progress: func(progress drain.Result) { send(DrainUpdate{Result: progress}) },
	})
	switch {
	case err == nil:
		send(DrainUpdate{Result: result})
	case streaming:
		send(DrainUpdate{Error: messageOf(err)})
	default:
		return err
	}
	return nil
}

// postDiff takes a config file or, with an owner, a services document.
func (a *API) postDiff(w http.ResponseWriter, r *http.Request) error {
	body, done, err := admit(w, r)
	if err != nil {
		return err
	}
	defer done()

	if owner := r.URL.Query().Get("owner"); owner != "" {
		snapshot, err := config.ParseServices(documentName(r), body)
		if err != nil {
			return err
		}
		preview, err := a.Controller.Owner(owner).PreviewContext(r.Context(), snapshot)
		if err != nil {
			return err
		}
		return reply(w, preview)
	}
	if a.Daemon == nil {
		return badRequest("this lbctl has no config file: name an owner")
	}
	next, err := a.Daemon.Parse(documentName(r), body)
	if err != nil {
		return err
	}
	preview, err := a.Controller.PreviewContext(r.Context(), next)
	if err != nil {
		return err
	}
	return reply(w, preview)
}

func (a *API) deleteMember(w http.ResponseWriter, r *http.Request) error {
	if a.Fleet == nil {
		return badRequest("this lbctl is in no fleet")
	}
	if err := a.Fleet.Retire(r.Context(), r.PathValue("name"), caller(r)); err != nil {
		return err
	}
	return reply(w, a.Fleet.Status())
}
