package lb

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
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
	x.Steps = append(x.Steps, Step{Stage: stage, OK: true, Detail: oneLine(fmt.Sprintf(format, args...))})
}

func (x *Explanation) stop(stage, cure, format string, args ...any) {
	x.OK, x.Cure = false, cmp.Or(x.Cure, cure)
	x.Steps = append(x.Steps, Step{Stage: stage, Detail: oneLine(fmt.Sprintf(format, args...))})
}

// An inquiry is one call of Explain.
type inquiry struct {
	view
	report report
	host   haproxy.Host
	raised *problems
	feeds  []*feed
}

// Explain follows a subject from its source to HAProxy's live state. The subject is one of:
//
//   - "SERVICE/ID", for that endpoint
//   - "SERVICE", for the service and then each of its endpoints
//   - a URL, for the listener and route that a request takes, and then the services that it leads to
//   - the name of a container, or of anything else that a source has seen
func (c *Controller) Explain(ctx context.Context, subject string) ([]Explanation, error) {
	q := inquiry{view: c.store.view(), report: c.progress.latest(), host: c.host, raised: c.problems, feeds: c.feeds.list()}
	if strings.Contains(subject, "://") {
		return q.request(subject)
	}
	service, id, _ := strings.Cut(subject, "/")
	var found []Explanation
	if id == "" && slices.Contains(q.allServices(), service) {
		found = append([]Explanation{q.service(service)}, q.endpoints(ctx, service, "")...)
	} else if id != "" {
		found = q.endpoints(ctx, service, id)
	} else {
		for _, name := range q.allServices() {
			found = append(found, q.endpoints(ctx, name, service)...)
		}
	}
	known := len(found) > 0
	found = append(found, q.passedOver(func(n Note) bool {
		_, object, _ := strings.Cut(n.ID, " ") // as in "ingress default/shop"
		switch {
		case n.ID != "" && endpoints.first(q.view, primary, n.Service, n.ID) != nil:
			return false // its endpoint has been explained
		case known:
			return id == "" && n.Service == service && n.ID != ""
		default:
			return n.ID == cmp.Or(id, service) || n.Service == subject || object == subject
		}
	})...)
	if len(found) == 0 {
		return nil, q.unknown(subject)
	}
	return found, nil
}

func (q inquiry) unknown(subject string) error {
	service, id, _ := strings.Cut(subject, "/")
	names := q.allServices()
	if slices.Contains(names, service) {
		if e := endpoints.first(q.view, primary, service, id); e != nil {
			return errorf(ErrNotFound, "%s has been removed by its owner, %s: \"lbctl events --service %s\" tells when and why", subject, e.Owner, service)
		}
		names = nil
		for _, e := range q.present(service) {
			names = append(names, e.name())
		}
	}
	if meant := spelling.Closest(subject, names); meant != "" {
		return errorf(ErrNotFound, "nothing is known of %.300q: did you mean %q?", subject, meant)
	}
	return errorf(ErrNotFound, "%.300q is no service or endpoint, and no source has seen it", subject)
}

func (q inquiry) passedOver(wanted func(Note) bool) (found []Explanation) {
	notes := q.raised.allNotes()
	for _, owner := range slices.Sorted(maps.Keys(notes)) {
		for _, n := range notes[owner] {
			if wanted(n) {
				x := Explanation{Subject: n.subject(), By: owner}
				x.stop("source", "put that right where "+owner+" reads it", "%s has seen it, but: %s", owner, n.Message)
				found = append(found, x)
			}
		}
	}
	return found
}

func (q inquiry) service(name string) Explanation {
	x, s := Explanation{Subject: name, Service: name}, q.look(name, q.report)
	if s.definition == nil {
		x.stop("config", "define the service, or mend its definition", "no definition of it is in force")
	} else {
		x.pass("config", "it is defined by %s", s.definition.Owner)
	}
	for _, p := range append(q.rejected(name), q.raised.about(name)...) {
		x.stop("config", "mend its definition", "%s", p.Message)
	}
	if routes := q.routesTo(name); len(routes) > 0 {
		x.pass("route", "%s", summarize(slices.Values(routes)))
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

func (c *claim) String() string {
	return fmt.Sprintf("%s%s (%s) on %s", cmp.Or(c.Route.Host, "*"), cmp.Or(c.Route.Path, "/"), cmp.Or(c.Route.Match, Prefix), c.Listener)
}

func (v view) routesTo(service string) (routes []string) {
	for c := range claims.all(v, byService, service) {
		if v.route(c.routeKey) == c && len(c.Route.Split) == 0 {
			routes = append(routes, c.String())
		}
	}
	for c := range claims.all(v, bySplit) {
		if v.route(c.routeKey) == c && c.Route.reaches(service) {
			routes = append(routes, "a share of "+c.String())
		}
	}
	return routes
}

// endpoints explains those of a service that have an id, or with none all.
func (q inquiry) endpoints(ctx context.Context, service, id string) (found []Explanation) {
	if id != "" && endpoints.first(q.view, primary, service, id) == nil {
		return nil
	}
	s, routed := q.look(service, q.report), q.service(service).Steps
	gauges, err := haproxy.Client{Host: q.host}.Gauges(ctx, service)
	notes := q.raised.allNotes()
	for _, e := range s.rows {
		if id != "" && e.ID != id {
			continue
		}
		x := Explanation{Subject: e.name(), Service: service, ID: e.ID, Since: e.Since, By: e.By}
		q.bySource(&x, e, notes[e.Owner])
		q.inStore(&x, s, e)
		q.inConfig(&x, s, e, routed[slices.IndexFunc(routed, func(s Step) bool { return s.Stage == "route" })])
		if gauge, has := gauges[e.Server]; err != nil {
			x.stop("haproxy", "lbctl status", "it cannot be asked: %v", cmp.Or(q.report.trouble, err))
		} else if !has {
			x.stop("haproxy", "lbctl status", "it has no server %s/%s", service, e.Server)
		} else {
			inHAProxy(&x, s, e, gauge)
		}
		found = append(found, x)
	}
	return found
}

func (q inquiry) bySource(x *Explanation, e *endpoint, notes []Note) {
	about := fmt.Sprintf("%s has it at %s", e.Owner, e.Address)
	if e.Run != "" {
		about += ", run " + e.Run
	}
	for _, f := range q.feeds {
		if s := f.state(); s.Name == e.Owner && s.Error != "" {
			about += "; that is its last word, since it is failing: " + s.Error
		}
	}
	for _, n := range notes {
		if n.Service == e.Service && n.ID == e.ID {
			about += "; " + n.Message
		}
	}
	if e.Phase != PhaseRunning && (!e.live() || e.Phase == PhaseUnready) {
		x.stop("source", "it comes back by itself when "+e.Owner+" says that it is running", "%s, and says that it is %s", about, strings.TrimSuffix(string(e.Phase)+": "+e.Reason, ": "))
	} else {
		x.pass("source", "%s", about)
	}
}

func (q inquiry) inStore(x *Explanation, s serviceView, e *endpoint) {
	name := e.name()
	if _, err := q.find(Selector{Service: e.Service, ID: e.ID}); err != nil {
		name += " --owner " + e.Owner
	}
	state, reason := s.state(e)
	switch h := e.Hold; {
	case h != nil:
		x.Since, x.By = h.Since, h.By
		if h.Node != "" {
			name = "--node " + shellWord(h.Node)
		} else if h.Address != "" {
			name = "--address " + h.Address
		}
		x.stop("store", "lbctl release "+name, "it is %s: %s", state, reason)
	case e.Stopped || e.Drain != nil:
		x.stop("store", "lbctl start "+name, "it is %s: %s", state, reason)
	case !e.Target.IsValid():
		x.stop("store", "make its name resolve, or give it an IP address", "%s", reason)
	default:
		x.pass("store", "nobody has drained, stopped or held it; generation %d", e.Generation)
	}
}

// shellWord quotes text, so that a cure can be pasted.
func shellWord(text string) string {
	if checkID(text) == nil {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func (q inquiry) inConfig(x *Explanation, s serviceView, e *endpoint, route Step) {
	switch {
	case s.definition == nil:
		x.stop("config", "lbctl why "+e.Service, "no definition of the service is in force")
	case !s.loaded:
		x.stop("config", "lbctl status", "the service waits for a reload: %s", q.report.haproxy.PendingReload)
	case !route.OK:
		x.stop("config", "lbctl why "+e.Service, "no route leads to the service")
	case s.rivals[e] != nil:
		x.pass("config", "its address gets its traffic as %s", s.rivals[e].ID)
	case e.Backup:
		x.pass("config", "it is a backup, and gets traffic only while no other can")
	default:
		x.pass("config", "it is the server %s/%s, at %s with weight %d", e.Service, e.Server, e.Target, e.Weight)
	}
}

func inHAProxy(x *Explanation, s serviceView, e *endpoint, g haproxy.Gauge) {
	live := fmt.Sprintf("%s, with weight %d and %d in flight; %d sent since the last reload", g.Status, g.Weight, g.Open, g.Total)
	off := strings.HasPrefix(g.Status, "MAINT")
	if out := off || strings.HasPrefix(g.Status, "DRAIN") || g.Weight == 0 && s.rivals[e] == nil; out && e.live() {
		x.stop("haproxy", "the audit repairs this within audit_interval; lbctl events shows it", "it is %s, which is not what is wanted", live)
	} else if out {
		x.stop("haproxy", "", "it is %s", live)
	} else {
		x.pass("haproxy", "it is %s", live)
	}
	if s.definition == nil {
		return
	}
	check, probe := s.definition.Service.Health.check(), "nc -vz "+e.Target.Addr().String()
	switch {
	case check == nil:
		x.pass("health", "there is no check")
	case off:
		x.pass("health", "it is not checked while it is out")
	case !strings.HasPrefix(g.Status, "DOWN"):
		x.pass("health", "its check passes: %s", cmp.Or(g.Check, "as of the last reload"))
	default:
		port := cmp.Or(check.Port, int(e.Target.Port()))
		if probe += fmt.Sprint(" ", port); check.Path != "" {
			probe = "curl -i " + shellWord("http://"+strings.TrimSuffix(e.Target.String(), fmt.Sprint(e.Target.Port()))+fmt.Sprint(port)+check.Path)
		}
		x.stop("health", "make this succeed on the balancer's machine: "+probe, "its check does not pass: %s", cmp.Or(g.Check, "it has not run yet"))
	}
}

// Traffic is what HAProxy's current worker has sent to one endpoint. A reload starts it from 0.
type Traffic struct {
	ID    string `json:"id"`
	Owner string `json:"owner"`
	// Total counts requests or, for TCP, connections. InFlight counts those that are open.
	Total    uint64 `json:"total"`
	InFlight int    `json:"in_flight"`
}

// Traffic asks HAProxy about the endpoints of a service.
func (c *Controller) Traffic(ctx context.Context, service string) ([]Traffic, error) {
	rows, err := c.store.view().pick(Selector{Service: service})
	if err != nil {
		return nil, err
	}
	gauges, err := haproxy.Client{Host: c.host}.Gauges(ctx, service)
	if err != nil {
		return nil, errorf(ErrUnreachable, "ask HAProxy: %w", err)
	}
	list := make([]Traffic, len(rows))
	for i, e := range rows {
		list[i] = Traffic{ID: e.ID, Owner: e.Owner, Total: gauges[e.Server].Total, InFlight: gauges[e.Server].Open}
	}
	return list, nil
}
