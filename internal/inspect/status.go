package inspect

import (
	"context"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb/spec"
)

// Status returns the state of a store and its sources at one revision. With services, it leaves out
// what is about the others, and its cost does not grow with those.
func Status(st *store.Store, sources []spec.SourceStatus, services ...string) spec.Status {
	v, revision := st.ViewAndRevision()
	r := st.Report()
	q := Inquiry{View: v, store: st, report: r}
	views := q.lookAt(q.servicesAmong(services))
	status := spec.Status{
		Revision:     revision,
		Ready:        r.Serving() && st.Alive(),
		AwaitsChecks: r.AwaitsChecks,
		HAProxy:      spec.HAProxyStatus(r.HAProxy),
		Problems:     q.problems(views, len(services) == 0),
		Services:     make([]spec.ServiceStatus, 0, len(views)),
		Holds:        v.Holds(),
		Overrides:    v.Overrides(),
		Sources:      sources,
	}
	status.HAProxy.PendingReload = strings.Trim(r.HAProxy.PendingReload+"; "+v.ForcedReload(), "; ")

	for _, s := range views {
		out := spec.ServiceStatus{Name: s.name, Endpoints: make([]spec.EndpointStatus, len(s.rows))}
		out.Recent = Recent(s.traffic.Series)
		if s.definition != nil {
			out.Owner = s.definition.Owner
			out.Waits = v.Waits(s.name)
			out.Checked = s.isChecked()
		}
		for i, e := range s.rows {
			out.Endpoints[i] = s.status(e)
			status.AwaitsChecks = status.AwaitsChecks || e.Doubted
		}
		status.Services = append(status.Services, out)
	}
	if len(services) > 0 {
		return narrow(status, v.HasService)
	}
	status.Certificates, status.ACME = v.Certificates(), v.ACMEStatus()
	return status
}

// servicesAmong returns, in order, the services that have some names or, with none, all.
func (q Inquiry) servicesAmong(names []string) []string {
	if len(names) == 0 {
		return q.AllServices()
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(names)))
	return slices.DeleteFunc(distinct, func(name string) bool { return !q.HasService(name) })
}

// Endpoints returns the state of the endpoints that a selector picks.
func (q Inquiry) Endpoints(s spec.Selector) ([]spec.EndpointStatus, error) {
	rows, err := q.Pick(s)
	if err != nil {
		return nil, err
	}
	out := make([]spec.EndpointStatus, len(rows))
	var service serviceView
	for i, e := range rows {
		if i == 0 || e.Service != rows[i-1].Service {
			service = q.look(e.Service)
		}
		out[i] = service.status(e)
	}
	return out, nil
}

// AwaitServing returns once a service is served at so many addresses, or when ctx ends.
func AwaitServing(ctx context.Context, st *store.Store, service string, wanted int) {
	_ = st.Await(ctx, func(r reconcile.Report) (bool, error) { // the status then says how it is
		endpoints, _ := New(st).Endpoints(spec.Selector{Service: service})
		var addresses set.Set[string]
		for _, e := range endpoints {
			if e.State == spec.Serving {
				addresses.Add(e.Address)
			}
		}
		return r.Serving() && len(addresses) >= wanted, nil
	})
}
