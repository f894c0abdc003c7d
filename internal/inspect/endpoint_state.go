package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/meter"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb/spec"
)

// A serviceView has what it takes to tell the states of a service's endpoints.
type serviceView struct {
	view       store.View
	name       string
	definition *store.Definition
	rows       []*store.Endpoint
	// rivals maps each live endpoint that yields its address to the one that has it.
	rivals map[*store.Endpoint]*store.Endpoint
	// loaded is whether HAProxy has the backend.
	loaded bool
	// trial is nil unless a deploy is trying new endpoints.
	trial   *store.Trial
	traffic meter.Figures
}

func (q Inquiry) lookAt(services []string) []serviceView {
	views := make([]serviceView, len(services))
	for i, name := range services {
		views[i] = q.look(name)
	}
	return views
}

func (q Inquiry) look(service string) serviceView {
	s := serviceView{
		view:       q.View,
		name:       service,
		definition: q.Definition(service),
		rows:       q.Present(service),
		loaded:     q.report.Ready && !q.report.Absent.Has(service),
		trial:      q.Trial(service),
		traffic:    q.store.Meter().Of(service),
	}
	holders := store.AddressHolders(s.rows)
	if len(holders) == len(s.rows) {
		return s
	}
	for _, e := range s.rows {
		if holder := holders[e.Target]; e.Live() && holder != nil && holder != e {
			if s.rivals == nil {
				s.rivals = map[*store.Endpoint]*store.Endpoint{}
			}
			s.rivals[e] = holder
		}
	}
	return s
}

func (s serviceView) status(e *store.Endpoint) spec.EndpointStatus {
	status := spec.EndpointStatus{
		Service:    e.Service,
		ID:         e.ID,
		Owner:      e.Owner,
		Address:    e.Address,
		Node:       e.Node,
		Weight:     s.view.WeightOf(e),
		Backup:     e.Backup,
		Run:        e.Run,
		Generation: e.Generation,
		Since:      e.Since,
		RejoinAt:   e.Due,
		Recent:     Recent(s.traffic.Servers[e.Server]),
	}
	status.State, status.Reason = s.state(e)
	if e.Hold != nil {
		status.Hold = new(e.Hold.Selector)
	}
	if e.Drain != nil {
		status.InFlight = e.Drain.Open
	}
	return status
}

// state returns an endpoint's state, with the reason. What people and owners have said comes before what HAProxy has.
func (s serviceView) state(e *store.Endpoint) (spec.State, string) {
	if state, reason := outOfRotation(e); state != "" {
		return state, reason
	}
	switch {
	case s.definition == nil:
		return spec.Down, "the service has no definition in force"
	case !e.Target.IsValid():
		return spec.Down, cmp.Or(e.Unresolved, "its host name is not resolved")
	case e.LacksSlot():
		return spec.Down, "its backend has no free slot"
	case !s.loaded:
		return spec.Starting, "HAProxy has not loaded the service yet"
	case e.Standby && e.Health != store.Passing && s.definition.Service.Health.Role != "":
		return spec.Standby, "it is healthy, and is no " + string(s.definition.Service.Health.Role)
	case e.Ejected() && e.Health != store.Failing:
		return spec.Down, e.Ejection.String()
	case s.isChecked() && (e.Health == store.Unproven || e.Health == store.Unconfirmed):
		return spec.Starting, "its health check has not passed yet"
	case s.isChecked() && e.Health == store.Failing:
		return spec.Down, "its health check fails"
	case s.rivals[e] != nil:
		return spec.Serving, "its address gets its traffic as " + s.rivals[e].ID
	case s.trial.IsNew(e.Server):
		return spec.Serving, fmt.Sprintf("it is on trial: the new endpoints get %d%% of the requests", s.trial.Percent)
	default:
		return spec.Serving, ""
	}
}

func (s serviceView) isServing(e *store.Endpoint) bool {
	state, _ := s.state(e)
	return state == spec.Serving
}

func (s serviceView) isChecked() bool {
	return s.definition != nil && s.definition.Service.Health.Type != spec.HealthNone
}

// outOfRotation returns the state of an endpoint that someone has taken out, or "" if nobody has.
func outOfRotation(e *store.Endpoint) (spec.State, string) {
	ownersReason := ""
	if e.Reason != "" {
		ownersReason = ": " + e.Reason
	}
	switch {
	case e.Draining() && !e.Stopped:
		reason := fmt.Sprintf("%d in flight; begun%s, deadline %s", e.Drain.Open, byWhom(e.By), prose.Time(e.Drain.Deadline))
		return spec.Draining, reason + ownersReason
	case e.Hold != nil:
		reason := fmt.Sprintf("held%s since %s", byWhom(e.Hold.By), prose.Time(e.Hold.Since))
		if e.Hold.ID == "" {
			reason = e.Hold.String() + " " + reason
		}
		if cause := e.Hold.Cause; cause != "" && cause != "lbctl hold" {
			reason += ": " + cause
		}
		if e.Drain != nil && e.Drain.Outcome == drain.TimedOut && !e.Cut {
			reason += fmt.Sprintf("; its drain timed out with %d open", e.Drain.Open)
		}
		return spec.Held, reason
	case e.Stopped:
		return spec.Stopped, "reported stopped" + byWhom(e.By) + ownersReason
	case e.Drain != nil:
		return spec.Drained, describeEndedDrain(e) + ownersReason
	case e.Barred != "":
		return spec.Down, e.Barred
	case e.Doubted:
		return spec.Starting, "its address may have changed hands, and " + e.Owner + " has yet to confirm it"
	case e.Phase == spec.PhaseUnready && e.Lapsed:
		return spec.Down, e.Owner + " says that it is not ready" + ownersReason
	case e.Phase == spec.PhaseUnready:
		return spec.Starting, e.Owner + " says that it is not ready yet" + ownersReason
	default:
		return "", ""
	}
}

func describeEndedDrain(e *store.Endpoint) string {
	text := "drained" + byWhom(e.By)
	if e.Drain.Outcome == drain.TimedOut && e.Cut {
		text = fmt.Sprintf("the drain timed out, and %d open were cut", e.Drain.Open)
	} else if e.Drain.Outcome == drain.TimedOut {
		text = fmt.Sprintf("the drain timed out with %d open", e.Drain.Open)
	}
	if !e.Due.IsZero() {
		text += "; rejoins at " + prose.Time(e.Due)
	}
	return text
}

func byWhom(caller string) string {
	if caller == "" {
		return ""
	}
	return " by " + caller
}

// stateCounts says how many endpoints are in each state.
type stateCounts map[spec.State]int

func (s serviceView) states() stateCounts {
	counts := stateCounts{}
	for _, e := range s.rows {
		state, _ := s.state(e)
		counts[state]++
	}
	return counts
}

func (c stateCounts) String() string {
	var counts []string
	for _, state := range slices.Sorted(maps.Keys(c)) {
		counts = append(counts, fmt.Sprintf("%d %s", c[state], state))
	}
	return strings.Join(counts, ", ")
}
