package inspect

import (
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
)

// narrow leaves out of a status what is about other services than its own. What is about the whole balancer stays.
func narrow(s spec.Status, isService func(name string) bool) spec.Status {
	var names, nodes set.Set[string]
	for _, service := range s.Services {
		names.Add(service.Name)
		for _, e := range service.Endpoints {
			nodes.Add(e.Node)
		}
	}

	s.Problems = slices.DeleteFunc(s.Problems, func(p spec.Problem) bool {
		service, _, _ := strings.Cut(p.Subject, "/")
		switch p.Kind {
		case spec.ProblemNodeUnreachable:
			return !nodes.Has(p.Subject)
		case spec.ProblemRejected: // its subject may also be the config, a certificate, or what a source could not place
			return !names.Has(service) && isService(service)
		default:
			return false
		}
	})
	s.Holds = slices.DeleteFunc(s.Holds, func(h spec.HoldStatus) bool { return h.Service != "" && !names.Has(h.Service) })
	s.Overrides = slices.DeleteFunc(s.Overrides, func(o spec.Override) bool { return !names.Has(o.Service) })
	return s
}
