package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/acme"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/lb/spec"
)

// A shared is all that a fleet has in common: the rows that come from neither a
// member's config nor its sources, and what operators have said of any endpoint. Its JSON is stored in etcd.
type shared struct {
	Secret  []byte   `json:"secret"`
	Members []string `json:"members"`
	// Definitions are oldest first, since the earlier of two wins.
	Definitions  []sharedDefinition            `json:"definitions"`
	Endpoints    []sharedEndpoint              `json:"endpoints"`
	Certificates map[string][]spec.Certificate `json:"certificates"`
	Holds        []spec.HoldStatus             `json:"holds"`
	Overrides    []spec.Override               `json:"overrides,omitempty"`
	Releases     []replica.Releases            `json:"releases,omitempty"`
	States       []lifecycleState              `json:"fates"`
	ACME         acme.Change                   `json:"acme,omitzero"`
}

type sharedDefinition struct {
	Owner   string       `json:"owner"`
	Service spec.Service `json:"service"`
}

type sharedEndpoint struct {
	Owner   string `json:"owner"`
	Service string `json:"service"`
	spec.Endpoint
}

func (e sharedEndpoint) selector() spec.Selector {
	return spec.Selector{Service: e.Service, ID: e.ID, Owner: e.Owner}
}

// A lifecycleState is what events have made of an endpoint, beyond what its owner says.
type lifecycleState struct {
	spec.Selector
	Run     string `json:"run,omitempty"`
	Stopped bool   `json:"stopped,omitempty"`
	// Until, if it is drained, is when it rejoins at the latest.
	Until time.Time `json:"until,omitzero"`
}

func (v View) lifecycleOf(e *Endpoint) lifecycleState {
	state := lifecycleState{Selector: e.Selector(), Run: e.Run, Stopped: e.Stopped && e.Phase != spec.PhaseStopped}
	if e.rejoinsByItself() {
		state.Until = cmp.Or(e.Due, e.Drain.Deadline.Add(rejoinAfter(v.Service(e.Service))))
	}
	return state
}

func (e *Endpoint) asReported() spec.Endpoint {
	said := e.Endpoint
	said.Run = e.Reported
	return said
}

func (v View) cookieSecret(own []byte) []byte {
	if secret := v.fleet().Secret; secret != nil {
		return secret
	}
	return own
}

// share returns what the store has in common with its fleet.
func (v View) share(secret []byte) shared {
	s := shared{Secret: v.cookieSecret(secret), Members: v.fleet().Members, Certificates: map[string][]spec.Certificate{}}
	byAge := definitions.List(v, primary)
	slices.SortStableFunc(byAge, func(a, b *Definition) int { return cmp.Compare(a.Since, b.Since) })
	for _, d := range byAge {
		if !v.local(d.Owner) && (!d.Void || d.Refused != nil) {
			asked := cmp.Or(d.Refused, &d.Service)
			s.Definitions = append(s.Definitions, sharedDefinition{Owner: d.Owner, Service: *asked})
		}
	}
	for e := range endpoints.All(v, primary) {
		if e.Removed {
			continue
		}
		if !v.local(e.Owner) {
			s.Endpoints = append(s.Endpoints, sharedEndpoint{Owner: e.Owner, Service: e.Service, Endpoint: e.asReported()})
		}
		asReported := lifecycleState{Selector: e.Selector(), Run: e.Reported}
		if state := v.lifecycleOf(e); state != asReported {
			s.States = append(s.States, state)
		}
	}
	for c := range certificates.All(v, primary) {
		if !v.local(c.Owner) {
			given := spec.Certificate{Name: c.Name, PEM: c.PEM, Hosts: c.Only, Listener: c.Listener, Default: c.Default}
			s.Certificates[c.Owner] = append(s.Certificates[c.Owner], given)
		}
	}
	for h := range holds.All(v, primary) {
		s.Holds = append(s.Holds, *h)
	}
	for o := range overrides.All(v, primary) {
		s.Overrides = append(s.Overrides, o.Override)
	}
	for r := range releases.All(v, primary) {
		s.Releases = append(s.Releases, *r)
	}
	s.ACME = v.allACME()
	return s
}
