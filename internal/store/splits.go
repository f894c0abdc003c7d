package store

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
)

// checkShares refuses a split to a service that does not exist, if that looks like a mistake:
// its name is close to another's, or the route would lead nowhere. Any other may be yet to come.
//
// It does not judge the config or a source, whose services come in any order, nor a name that the service had already.
func (tx *txn) checkShares(owner, service string, r spec.Route) error {
	if len(r.Split) == 0 || tx.listed == nil || tx.local(owner) {
		return nil
	}
	var had set.Set[string]
	for c := range claims.All(tx, byService, service) {
		for _, share := range c.Route.Split {
			had.Add(share.Service)
		}
	}
	isExpected := func(s spec.Share) bool {
		return tx.listed.Has(s.Service) || had.Has(s.Service) || tx.Definition(s.Service) != nil
	}
	leadsOn := slices.ContainsFunc(r.Split, func(s spec.Share) bool { return s.Weight > 0 && isExpected(s) })
	for _, share := range r.Split {
		if share.Weight == 0 || isExpected(share) {
			continue
		}
		others := slices.DeleteFunc(slices.AppendSeq(tx.serviceNames(), maps.Keys(tx.listed)), func(name string) bool {
			return slices.ContainsFunc(r.Split, func(s spec.Share) bool { return s.Service == name })
		})
		if !leadsOn || prose.Closest(share.Service, others) != "" {
			return fault.In("split", fmt.Errorf("there is no service %q%s", share.Service, Suggest(share.Service, others)))
		}
	}
	return nil
}
