package inspect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb/spec"
)

// Routes returns the routes that are in force, by listener, and then in the order of matching.
func (q Inquiry) Routes() []spec.RouteStatus {
	winners := q.WinningClaims()
	slices.SortStableFunc(winners, func(a, b *store.Claim) int {
		byMatch := route.Compare(compile.Match(a.Route), compile.Match(b.Route))
		return cmp.Or(cmp.Compare(a.Listener, b.Listener), byMatch, cmp.Compare(a.Age(), b.Age()))
	})

	pool := q.CertificatePool()
	list := make([]spec.RouteStatus, len(winners))
	for i, claim := range winners {
		list[i] = q.routeStatus(claim, pool)
	}
	return list
}

func (q Inquiry) routeStatus(c *store.Claim, pool *certs.Pool) spec.RouteStatus {
	d := q.Definition(c.Service)
	status := spec.RouteStatus{
		Listener: c.Listener,
		Match:    compile.Match(c.Route).String(),
		Service:  c.Service,
		Owner:    d.Owner,
		Split:    slices.Clone(c.Route.Split),
		Rules:    compile.Keys(d.Enforced().Rules, c.Route.Rules),
	}
	if q.Override(c.Service).Maintenance != nil {
		status.Rules = append(status.Rules, "maintenance")
	}
	if q.Setup().EndsTLS(c.Listener) {
		host := strings.Replace(compile.Match(c.Route).Host, "**.", "*.", 1)
		status.Certificate = cmp.Or(pool.Served(c.Listener, host, q.refusedCertificates()).Name, "a placeholder")
	}
	return status
}
