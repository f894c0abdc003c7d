package lb

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/spelling"
)

// Explanation says whether one thing gets traffic and, if it does not, where that stops.
// Its texts are for people, and their wording may change.
type Explanation struct {
	// Subject is a service, an endpoint, a URL, or something that a source passed over.
	Subject string `json:"subject"`
	// Service and ID are set if it is a service, or an endpoint.
	Service string `json:"service,omitempty"`
	ID      string `json:"id,omitempty"`
	// OK is whether all the steps are.
	OK    bool   `json:"ok"`
	Steps []Step `json:"steps"`
	// Since and By say when and on whose word it came to be so, where that is known.
	Since time.Time `json:"since,omitzero"`
	By    string    `json:"by,omitempty"`
	// Cure is the command, or else the advice, for the first step that is not OK.
	Cure string `json:"cure,omitempty"`
}

// Step is one stage on the way to traffic.
type Step struct {
	// Stage is source, store, config, haproxy or health for an endpoint, and listener, route or endpoints for the rest.
	Stage  string `json:"stage"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

func (x *Explanation) pass(stage, format string, args ...any) {
	x.OK = x.OK || len(x.Steps) == 0
	x.Steps = append(x.Steps, Step{Stage: stage, OK: true, Detail: escape.Line(fmt.Sprintf(format, args...))})
}

func (x *Explanation) stop(stage, cure, format string, args ...any) {
	x.OK = false
	x.Cure = cmp.Or(x.Cure, cure)
	x.Steps = append(x.Steps, Step{Stage: stage, Detail: escape.Line(fmt.Sprintf(format, args...))})
}

// An inquiry is one call of Explain.
type inquiry struct {
	view
	report  reconcile.Report
	host    haproxy.Host
	raised  *problems
	sources []SourceStatus
}

// Explain follows a subject from its source to HAProxy's live state. The subject is one of:
//
//   - "SERVICE/ID", for that endpoint
//   - "SERVICE", for the service and then each of its endpoints
//   - a URL, for the listener and route that a request takes, and then the services that it leads to
//   - a node or an address, for each endpoint on it
//   - the name of a container, or of anything else that a source has seen
func (c *Controller) Explain(ctx context.Context, subject string) ([]Explanation, error) {
	q := inquiry{
		view:    c.store.view(),
		report:  c.progress.latest(),
		host:    c.host,
		raised:  c.problems,
		sources: c.feeds.states(),
	}
	if strings.Contains(subject, "://") {
		return q.request(subject)
	}
	service, id, _ := strings.Cut(subject, "/")
	var found []Explanation
	switch {
	case id == "" && slices.Contains(q.allServices(), service):
		found = append([]Explanation{q.service(service)}, q.endpoints(ctx, service, func(*endpoint) bool { return true })...)
	case id != "":
		found = q.endpoints(ctx, service, func(e *endpoint) bool { return knownAs(e.ID, id) })
	case service != "":
		for _, name := range q.allServices() {
			found = append(found, q.endpoints(ctx, name, func(e *endpoint) bool { return knownAs(e.ID, service) || e.Node == service || e.Address == service })...)
		}
	}
	explained := found
	found = append(found, q.passedOver(func(n Note) bool {
		_, object, _ := strings.Cut(n.ID, " ") // as in "ingress default/shop"
		if len(explained) > 0 {
			return n.Service == subject && n.ID != "" && !slices.ContainsFunc(explained, func(x Explanation) bool { return x.ID == n.ID })
		}
		return subject != "" && (knownAs(n.ID, cmp.Or(id, service)) || n.ID == subject || n.Service == subject || object == subject)
	})...)
	if len(found) == 0 {
		return nil, q.unknown(subject)
	}
	return found, nil
}

func (q inquiry) unknown(subject string) error {
	service, id, _ := strings.Cut(subject, "/")
	names := q.allServices()
	switch e := endpoints.First(q, primary, service, id); {
	case e != nil:
		return errorf(ErrNotFound, "%s has been removed by its owner, %s: \"lbctl events --service %s\" tells when and why", subject, e.Owner, service)
	case slices.Contains(names, service):
		return q.notFound(Selector{Service: service, ID: id})
	default:
		return errorf(ErrNotFound, "%.300q is no service, endpoint or node, and no source has seen it%s", subject,
			cmp.Or(suggest(service, names), "; a URL begins with http://"))
	}
}

func (q inquiry) passedOver(wanted func(Note) bool) (found []Explanation) {
	notes := q.raised.allNotes()
	for _, owner := range slices.Sorted(maps.Keys(notes)) {
		for _, n := range notes[owner] {
			if wanted(n) {
				x := Explanation{Subject: n.subject(), By: owner}
				x.stop("source", "see to that on the platform that "+owner+" follows", "%s has seen it, but: %s", owner, n.Message)
				found = append(found, x)
			}
		}
	}
	return found
}

func (q inquiry) service(name string) Explanation {
	x := Explanation{Subject: name, Service: name}
	s := q.look(name, q.report)
	if s.definition == nil {
		x.stop("config", "define the service, or mend its definition", "no definition of it is in force")
	} else {
		x.pass("config", "it is defined by %s", s.definition.Owner)
	}
	for _, p := range append(q.rejected(name), q.raised.about(name)...) {
		x.stop("config", "mend its definition", "%s", p.Message)
	}
	if routes := q.routesTo(name); len(routes) > 0 {
		x.pass("route", "%s", spelling.Few(slices.Values(routes)))
	} else if h := q.settings().HAProxy; h.BaseConfig != "" || h.MasterSocket != "" {
		x.pass("route", "none of ours leads to it; a frontend of your own may")
	} else {
		x.stop("route", "give it routes, or the label lbctl.host or lbctl.listener", "no route leads to it")
	}
	states := map[State]int{}
	for _, e := range s.rows {
		state, _ := s.state(e)
		states[state]++
	}
	switch {
	case len(s.rows) == 0:
		x.stop("endpoints", "lbctl add "+name+"/ID ADDRESS", "it has none, so its requests get 503")
	case states[Serving] == 0:
		x.stop("endpoints", "lbctl why "+s.rows[0].name(), "none is serving, so its requests get 503: %s", countStates(states))
	default:
		x.pass("endpoints", "%s", countStates(states))
	}
	return x
}

func countStates(states map[State]int) string {
	var counts []string
	for _, state := range slices.Sorted(maps.Keys(states)) {
		counts = append(counts, fmt.Sprintf("%d %s", states[state], state))
	}
	return strings.Join(counts, ", ")
}
