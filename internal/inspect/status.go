package inspect

import (
	"strings"

	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb/spec"
)

// Status returns the state of a store and its sources at one revision.
func Status(st *store.Store, sources []spec.SourceStatus) spec.Status {
	v, revision := st.ViewAndRevision()
	r := st.Report()
	q := Inquiry{View: v, store: st, report: r}
	status := spec.Status{
		Revision:     revision,
		Ready:        r.Serving() && st.Alive(),
		AwaitsChecks: r.AwaitsChecks,
		HAProxy:      spec.HAProxyStatus(r.HAProxy),
		Problems:     q.problems(),
		Services:     []spec.ServiceStatus{},
		Holds:        v.Holds(),
		Overrides:    v.Overrides(),
		Certificates: v.Certificates(),
		ACME:         v.ACMEStatus(),
		Sources:      sources,
	}
	status.HAProxy.PendingReload = strings.Trim(r.HAProxy.PendingReload+"; "+v.ForcedReload(), "; ")

	for _, name := range v.AllServices() {
		s := q.look(name)
		out := spec.ServiceStatus{Name: name, Endpoints: make([]spec.EndpointStatus, len(s.rows))}
		if s.definition != nil {
			out.Owner = s.definition.Owner
			out.Waits = v.Waits(name)
			out.Checked = s.isChecked()
		}
		for i, e := range s.rows {
			out.Endpoints[i] = s.status(e)
			status.AwaitsChecks = status.AwaitsChecks || e.Doubted
		}
		status.Services = append(status.Services, out)
	}
	return status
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
