package lb

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/reconcile"
)

// Status is the state of a [Controller] at one revision.
type Status struct {
	Revision Revision `json:"revision"`
	// Ready is what [Controller.Ready] reports.
	Ready        bool                `json:"ready"`
	HAProxy      HAProxyStatus       `json:"haproxy"`
	Problems     []Problem           `json:"problems"`
	Services     []ServiceStatus     `json:"services"`
	Holds        []HoldStatus        `json:"holds,omitempty"`
	Certificates []CertificateStatus `json:"certificates,omitempty"`
	Sources      []SourceStatus      `json:"sources,omitempty"`
}

// ServiceStatus is the state of one service.
type ServiceStatus struct {
	Name string `json:"name"`
	// Owner is whose definition is in force. It is empty if nobody defines the service.
	Owner     string           `json:"owner,omitempty"`
	Endpoints []EndpointStatus `json:"endpoints"`
}

// EndpointStatus is the state of one endpoint.
type EndpointStatus struct {
	Service string `json:"service"`
	ID      string `json:"id"`
	Owner   string `json:"owner"`
	Address string `json:"address"`
	Node    string `json:"node"`
	Weight  int    `json:"weight"`
	Run     string `json:"run,omitempty"`
	// Generation rises by one at each re-add.
	Generation uint64 `json:"generation"`

	State State `json:"state"`
	// Reason says why it is in that state, and Since from when.
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	// InFlight is the work open on it at its drain's last count.
	InFlight int `json:"in_flight,omitempty"`
	// RejoinAt is when a drained endpoint will be re-added, unless it is stopped or held first.
	RejoinAt time.Time `json:"rejoin_at,omitzero"`
}

// State is where an endpoint is in its life.
type State string

// The states. Only a serving endpoint gets new clients.
const (
	Starting State = "starting" // its health check has not passed yet
	Serving  State = "serving"
	Down     State = "down"     // its health check fails, or its owner says that it is no longer ready
	Draining State = "draining" // it gets sticky clients only
	Drained  State = "drained"  // out until it is re-added, or RejoinAfter passes
	Stopped  State = "stopped"  // out until it is re-added
	Held     State = "held"     // out until it is released
)

// Ready reports whether HAProxy has been confirmed to serve the first state, and can be reached.
func (c *Controller) Ready() bool {
	return c.progress.latest().Serving()
}

// Status returns the present state. Its cost is in proportion to the number of endpoints.
func (c *Controller) Status() Status {
	v, revision := c.store.snapshot()
	r := c.progress.latest()
	status := Status{
		Revision: revision,
		Ready:    r.Serving(),
		HAProxy:  HAProxyStatus(r.HAProxy),
		Problems: c.listProblems(v, r),
		Services: []ServiceStatus{},
	}
	status.HAProxy.PendingReload = strings.Trim(r.HAProxy.PendingReload+"; "+reconcile.ForcedReason(loopState{view: v}.Readds()), "; ")
	for _, name := range v.allServices() {
		s := v.look(name, r)
		out := ServiceStatus{Name: name, Endpoints: make([]EndpointStatus, len(s.rows))}
		if s.definition != nil {
			out.Owner = s.definition.Owner
		}
		for i, e := range s.rows {
			out.Endpoints[i] = s.status(e)
		}
		status.Services = append(status.Services, out)
	}
	status.Sources = c.feeds.states()
	for c := range certificates.All(v, primary) {
		status.Certificates = append(status.Certificates, CertificateStatus{
			Name:     c.Name,
			Owner:    c.Owner,
			Listener: c.Listener,
			Hosts:    slices.Clone(c.hosts()),
			Expires:  c.Expires,
		})
	}
	for h := range holds.All(v, primary) {
		status.Holds = append(status.Holds, *h)
	}
	return status
}

// Endpoints returns the state of the endpoints that a selector picks. Here, one with a Service and no ID picks all of that service's.
func (c *Controller) Endpoints(s Selector) ([]EndpointStatus, error) {
	v := c.store.view()
	r := c.progress.latest()
	rows, err := v.pick(s)
	if err != nil {
		return nil, err
	}
	out := make([]EndpointStatus, len(rows))
	var service serviceView
	for i, e := range rows {
		if i == 0 || e.Service != rows[i-1].Service {
			service = v.look(e.Service, r)
		}
		out[i] = service.status(e)
	}
	return out, nil
}

func (v view) pick(s Selector) ([]*endpoint, error) {
	if s.Service != "" && s == (Selector{Service: s.Service, Owner: s.Owner}) {
		rows := slices.DeleteFunc(v.present(s.Service), func(e *endpoint) bool { return cmp.Or(s.Owner, e.Owner) != e.Owner })
		if len(rows) == 0 && v.definition(s.Service) == nil {
			return nil, v.notFound(s)
		}
		return rows, nil
	}
	if err := s.validate(); err != nil {
		return nil, err
	}
	rows, err := v.find(s)
	if err == nil && rows[0].Removed {
		return nil, v.notFound(s)
	}
	return rows, err
}

// WaitServing returns nil once every endpoint that a selector picks is serving.
// It fails at once for one that is in a state which no health check can end.
// For a service that has no endpoints, it waits for the first.
func (c *Controller) WaitServing(ctx context.Context, s Selector) error {
	_, revision := c.store.snapshot()
	var behind EndpointStatus
	var empty bool
	err := c.progress.await(ctx, func(r reconcile.Report) (bool, error) {
		all, err := c.Endpoints(s)
		empty = len(all) == 0
		i := slices.IndexFunc(all, func(e EndpointStatus) bool { return e.State != Serving })
		if err != nil || i < 0 {
			return r.Seen >= uint64(revision) && !empty, err
		}
		behind = all[i]
		if behind.State != Starting && behind.State != Down {
			return false, fmt.Errorf("%s/%s will not serve: it is %s: %s", behind.Service, behind.ID, behind.State, behind.Reason)
		}
		return false, nil
	})
	if err != nil && ctx.Err() != nil && empty {
		return fmt.Errorf("%s has no endpoints: %w", s.Service, err)
	}
	if err != nil && ctx.Err() != nil && behind.State != "" {
		return fmt.Errorf("%s/%s is still %s: %s: %w", behind.Service, behind.ID, behind.State, behind.Reason, err)
	}
	return err
}

// allServices also returns those that have endpoints and that nobody defines.
func (v view) allServices() []string {
	names := v.serviceNames()
	last := ""
	for e := range endpoints.All(v, primary) {
		if !e.Removed && e.Service != last {
			names = append(names, e.Service)
			last = e.Service
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A serviceView has what it takes to tell the states of a service's endpoints.
type serviceView struct {
	definition *definition
	rows       []*endpoint
	// rivals maps each live endpoint that yields its address to the one that has it.
	rivals map[*endpoint]*endpoint
	// loaded is whether HAProxy has the backend.
	loaded bool
}

func (v view) look(service string, r reconcile.Report) serviceView {
	s := serviceView{
		definition: v.definition(service),
		rows:       v.present(service),
		loaded:     r.Ready && !r.Absent.Has(service),
	}
	holders := addressHolders(s.rows)
	for _, e := range s.rows {
		if holder := holders[e.Target]; e.live() && holder != nil && holder != e {
			if s.rivals == nil {
				s.rivals = map[*endpoint]*endpoint{}
			}
			s.rivals[e] = holder
		}
	}
	return s
}

func (s serviceView) status(e *endpoint) EndpointStatus {
	status := EndpointStatus{
		Service:    e.Service,
		ID:         e.ID,
		Owner:      e.Owner,
		Address:    e.Address,
		Node:       e.Node,
		Weight:     e.Weight,
		Run:        e.Run,
		Generation: e.Generation,
		Since:      e.Since,
		RejoinAt:   e.Due,
	}
	status.State, status.Reason = s.state(e)
	if e.Drain != nil {
		status.InFlight = e.Drain.Open
	}
	return status
}

func (s serviceView) state(e *endpoint) (State, string) {
	by := func(who string) string {
		if who == "" {
			return ""
		}
		return " by " + who
	}
	word := "" // the owner's
	if e.Reason != "" {
		word = ": " + e.Reason
	}
	switch {
	case e.draining() && !e.Stopped:
		return Draining, fmt.Sprintf("%d in flight; begun%s, deadline %s%s", e.Drain.Open, by(e.By), clock(e.Drain.Deadline), word)
	case e.Hold != nil && e.Hold.ID == "":
		return Held, fmt.Sprintf("%s held%s since %s", e.Hold.Selector, by(e.Hold.By), e.Hold.Since.Format(time.DateTime))
	case e.Hold != nil:
		return Held, fmt.Sprintf("held%s since %s", by(e.Hold.By), e.Hold.Since.Format(time.DateTime))
	case e.Stopped:
		return Stopped, "reported stopped" + by(e.By) + word
	case e.Drain != nil:
		reason := "drained" + by(e.By)
		if e.Drain.Outcome == drain.TimedOut && e.Cut {
			reason = fmt.Sprintf("the drain timed out, and %d open were cut", e.Drain.Open)
		} else if e.Drain.Outcome == drain.TimedOut {
			reason = fmt.Sprintf("the drain timed out with %d open", e.Drain.Open)
		}
		if !e.Due.IsZero() {
			reason += "; rejoins at " + clock(e.Due)
		}
		return Drained, reason + word
	case e.Phase == PhaseUnready && e.Lapsed:
		return Down, e.Owner + " says that it is not ready" + word
	case e.Phase == PhaseUnready:
		return Starting, e.Owner + " says that it is not ready yet" + word
	case s.definition == nil:
		return Down, "the service has no definition in force"
	case !e.Target.IsValid():
		return Down, cmp.Or(e.Unresolved, "its host name is not resolved")
	case !s.loaded:
		return Starting, "HAProxy has not loaded the service yet"
	case s.definition.Service.Health.Type != HealthNone && e.Health == unproven:
		return Starting, "its health check has not passed yet"
	case s.definition.Service.Health.Type != HealthNone && e.Health == failing:
		return Down, "its health check fails"
	case s.rivals[e] != nil:
		return Serving, "its address gets its traffic as " + s.rivals[e].ID
	default:
		return Serving, ""
	}
}

func clock(t time.Time) string { return t.Format(time.TimeOnly) }

// HAProxyStatus describes the running HAProxy.
type HAProxyStatus struct {
	Version string `json:"version,omitempty"`
	// Master and Worker are process ids, and are 0 while HAProxy is not running.
	Master int `json:"master,omitempty"`
	Worker int `json:"worker,omitempty"`
	// OldWorkers counts those that reloads have left finishing their connections.
	OldWorkers int `json:"old_workers"`
	// Reloads counts those that this Controller has made.
	Reloads int `json:"reloads"`
	// PendingReload is the reason for a reload that has yet to be made.
	PendingReload string `json:"pending_reload,omitempty"`
}
