package store

import (
	"iter"
	"slices"

	clone "github.com/huandu/go-clone/generic"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// This file lets other packages read the tables. They must not change the rows that they get.

// Endpoint returns an endpoint, which may be a removed one, or nil.
func (v View) Endpoint(service, id, owner string) *Endpoint {
	return endpoints.Get(v, service, id, owner)
}

// AnyEndpoint is [View.Endpoint] for whichever owner has the id.
func (v View) AnyEndpoint(service, id string) *Endpoint {
	return endpoints.First(v, primary, service, id)
}

// Definitions yields every owner's definition of every service.
func (v View) Definitions() iter.Seq[*Definition] { return definitions.All(v, primary) }

// Backends yields each service that has a definition in force, with whether it is balanced as TCP.
func (v View) Backends() iter.Seq2[string, bool] {
	listeners := v.Setup().LoadedListeners()
	return func(yield func(string, bool) bool) {
		for _, name := range v.serviceNames() {
			if d := v.Definition(name); d != nil && !yield(name, compile.Mode(d.Service, listeners) == render.TCP) {
				return
			}
		}
	}
}

// DefinitionBy returns one owner's definition of a service, in force or not, or nil.
func (v View) DefinitionBy(owner, service string) *Definition {
	return definitions.Get(v, service, owner)
}

// ClaimsOf returns a service's claims, whether or not they have won.
func (v View) ClaimsOf(service string) []*Claim { return claims.List(v, byService, service) }

// WinningClaims returns the claim that has each entry of the routing table.
func (v View) WinningClaims() (winners []*Claim) {
	for c := range claims.All(v, byAge) {
		if len(winners) == 0 || winners[len(winners)-1].ID != c.ID {
			winners = append(winners, c)
		}
	}
	return winners
}

// WinningClaimsFor returns those that are a service's, or are split to it.
func (v View) WinningClaimsFor(service string) []*Claim {
	splits := slices.DeleteFunc(claims.List(v, byShare, service), func(c *Claim) bool { return c.Service == service })
	hasLost := func(c *Claim) bool { return claims.First(v, byAge, c.Listener, c.Key) != c }
	return slices.DeleteFunc(append(v.ClaimsOf(service), splits...), hasLost)
}

// Listeners returns the listeners in force: the config's, and then the owners'.
func (v View) Listeners() []spec.Listener { return v.Setup().frame().listeners() }

// ConfigListeners returns the listeners that the config asks for.
func (v View) ConfigListeners() []spec.Listener { return v.Setup().asked().Listeners }

// Certificates describes the certificates in force.
func (v View) Certificates() (list []spec.CertificateStatus) {
	for c := range certificates.All(v, primary) {
		list = append(list, c.status())
	}
	return list
}

// CertificatePool returns the certificates as HAProxy chooses among them.
func (v View) CertificatePool() *certs.Pool { return v.compileCertificates(nil) }

// IsOrdering reports whether ACME is ordering a host's certificate.
func (v View) IsOrdering(host string) bool {
	h := acmeHosts.Get(v, host)
	return h != nil && h.Thumbprint != ""
}

// Holds returns copies of the holds.
func (v View) Holds() (list []spec.HoldStatus) {
	for h := range holds.All(v, primary) {
		list = append(list, *h)
	}
	return list
}

// Overrides returns copies of the overrides, without their maintenance pages.
func (v View) Overrides() (list []spec.Override) {
	for row := range overrides.All(v, primary) {
		o := clone.Clone(row.whole())
		if o.Maintenance != nil {
			o.Maintenance.Page = ""
		}
		list = append(list, o)
	}
	return list
}

// ForcedReload says which re-adds await their forced reload, and is empty if none does.
func (v View) ForcedReload() string { return reconcile.ForcedReason(loopState{view: v}.Readds()) }
