package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/inspect"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb"
)

// Status returns the present state or, with services, what it has of those and of the whole balancer.
func (a *API) Status(services ...string) (status Status) {
	if len(services) == 0 {
		status.Status = a.Controller.Status()
	} else {
		status.Status = a.Controller.StatusOf(services[0], services[1:]...)
	}
	if a.Daemon != nil {
		status.Problems = append(status.Problems, a.Daemon.Problems(status.HAProxy)...)
	}
	if a.Fleet != nil {
		status.Fleet = new(a.Fleet.Status())
	}
	return status
}

func (a *API) statusAndFleet() (lb.Status, *fleet.Status) {
	status := a.Status()
	return status.Status, status.Fleet
}

// getStatus may first wait, as long as "wait" says, until so many endpoints of a service serve.
func (a *API) getStatus(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	if query.Has("wait") {
		limit, err := config.ParseDuration(query.Get("wait"))
		if err != nil {
			return badRequest("wait: %v", err)
		}
		wanted, err := strconv.Atoi(query.Get("serving"))
		if err != nil || len(query["service"]) != 1 {
			return badRequest("wait needs one service, and a number in serving")
		}
		ctx, cancel := context.WithTimeout(r.Context(), limit)
		defer cancel()
		inspect.AwaitServing(ctx, lb.StoreOf(a.Controller), query.Get("service"), wanted)
	}
	return reply(w, a.Status(query["service"]...))
}

func (a *API) getWhy(w http.ResponseWriter, r *http.Request) error {
	found, err := a.explain(r.Context(), r.URL.Query())
	if err != nil {
		return err
	}
	if a.Fleet != nil {
		members := a.Fleet.Status()
		for i := range found {
			if found[i].ID != "" {
				addMembers(&found[i], members)
			}
		}
	}
	return reply(w, found)
}

// addMembers adds a step that says what each member makes of an endpoint.
func addMembers(x *lb.Explanation, f fleet.Status) {
	if f.Error != "" {
		x.Steps = append(x.Steps, lb.Step{
			Stage:  "fleet",
			OK:     true,
			Detail: "this is " + f.Member + " alone, which cannot hear the others: " + f.Error,
		})
		return
	}
	step := lb.Step{Stage: "fleet", OK: true}
	words := make([]string, len(f.Members))
	for i, m := range f.Members {
		_, down := slices.BinarySearch(m.Down, x.Subject)
		switch {
		case !m.Live:
			words[i] = m.Name + " cannot be heard"
		case !m.Ready:
			words[i] = m.Name + " has no HAProxy serving"
		case down:
			words[i] = m.Name + " cannot reach it"
		default:
			words[i] = m.Name + " finds no fault"
		}
		if m.Behind > 0 {
			words[i] += fmt.Sprintf(" (%d changes behind)", m.Behind)
		}
		if m.Live && (!m.Ready || down) {
			step.OK = false
			if x.Cure == "" {
				x.Cure = "on " + m.Name + ": lbctl why " + x.Subject
			}
		}
	}
	step.Detail = strings.Join(words, "; ")
	x.Steps = append(x.Steps, step)
	x.OK = x.OK && step.OK
	x.Verdict = inspect.Verdict(*x)
}

func (a *API) getRoutes(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, a.Controller.Routes())
}

func (a *API) getOwner(w http.ResponseWriter, r *http.Request) error {
	services := a.Controller.Owner(r.PathValue("name")).Services()
	if len(services) == 0 {
		return &Error{Status: http.StatusNotFound, Message: fmt.Sprintf("%.80q owns no service or endpoint", r.PathValue("name"))}
	}
	document := config.EncodeServices(services)
	if r.PathValue("name") == store.ConfigOwner { // any other owner gets back just what it gave
		document = secret.RedactJSON(document)
	}
	return reply(w, document)
}

func (a *API) getTraffic(w http.ResponseWriter, r *http.Request) error {
	traffic, err := inspect.New(lb.StoreOf(a.Controller)).Traffic(r.Context(), r.URL.Query().Get("service"))
	if err != nil {
		return err
	}
	return reply(w, traffic)
}

// getEvents answers with a line of JSON for each record.
func (a *API) getEvents(w http.ResponseWriter, r *http.Request) error {
	filter, err := filterFrom(r.URL.Query())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	if !filter.Until.IsZero() {
		timer := time.AfterFunc(time.Until(filter.Until), cancel)
		defer timer.Stop()
	}

	// Watch before reading the history, so that no record falls between the two.
	later := a.Controller.Watch(ctx)
	past := a.Controller.History()
	var last uint64
	if len(past) > 0 {
		last = past[len(past)-1].Sequence
	}
	past = slices.DeleteFunc(past, func(record lb.Record) bool { return !filter.matches(record) })
	if filter.Last > 0 {
		past = past[max(len(past)-filter.Last, 0):]
	}
	if filter.Service != "" && !filter.Follow {
		if err := a.checkServiceKnown(filter.Service); err != nil {
			return err
		}
	}

	stream(w, past...)
	if filter.Follow {
		for record := range later {
			if record.Sequence > last && filter.matches(record) {
				stream(w, record)
			}
		}
	}
	return nil
}

// checkServiceKnown fails for a service that neither exists nor appears in the history.
func (a *API) checkServiceKnown(service string) error {
	_, err := a.Controller.Endpoints(lb.Selector{Service: service})
	if err == nil {
		return nil
	}
	for _, record := range a.Controller.History() {
		if record.Service == service {
			return nil
		}
	}
	return err
}

// withCause adds to the error of a wait what the check of an endpoint has met, since a deploy is about to remove that.
func (a *API) withCause(ctx context.Context, s lb.Selector, err error) error {
	endpoints, _ := a.Controller.Endpoints(s)
	i := slices.IndexFunc(endpoints, func(e lb.EndpointStatus) bool { return e.State == lb.Starting || e.State == lb.Down })
	if i < 0 {
		return err
	}
	why, _ := a.Controller.Explain(ctx, endpoints[i].Service+"/"+endpoints[i].ID)
	for _, x := range why {
		for _, step := range x.Steps {
			if !step.OK && step.Stage == "health" {
				return fmt.Errorf("%w\n  at %s, %s\n  Cure: %s", err, endpoints[i].Address, step.Detail, x.Cure)
			}
			if !step.OK && step.Stage == "source" { // the error has its words already
				return fmt.Errorf("%w\n  Cure: %s", err, x.Cure)
			}
		}
	}
	return err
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
		if err := a.changer().WaitServing(ctx, selector); err != nil {
			return a.withCause(r.Context(), selector, err)
		}
	}
	endpoints, err := a.Controller.Endpoints(selector)
	if err != nil {
		return err
	}
	return reply(w, endpoints)
}
