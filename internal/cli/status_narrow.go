package cli

import (
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// narrow leaves out of a status what is about other services than the given ones. What is about the whole balancer stays.
func narrow(s lb.Status, names []string) lb.Status {
	var others, nodes set.Set[string]
	var services []lb.ServiceStatus
	for _, service := range s.Services {
		if !slices.Contains(names, service.Name) {
			others.Add(service.Name)
			continue
		}
		services = append(services, service)
		for _, e := range service.Endpoints {
			nodes.Add(e.Node)
		}
	}
	s.Services = services

	s.Problems = slices.DeleteFunc(s.Problems, func(p lb.Problem) bool {
		service, _, _ := strings.Cut(p.Subject, "/")
		switch p.Kind {
		case lb.ProblemServiceUnserved, lb.ProblemAddressConflict, lb.ProblemFlapping:
			return !slices.Contains(names, service)
		case lb.ProblemNodeUnreachable:
			return !nodes.Has(p.Subject)
		case lb.ProblemRejected: // its subject may also be the config, a certificate, or what a source could not place
			return others.Has(service)
		default:
			return false
		}
	})
	s.Holds = slices.DeleteFunc(s.Holds, func(h lb.HoldStatus) bool {
		return h.Service != "" && !slices.Contains(names, h.Service)
	})
	s.Overrides = slices.DeleteFunc(s.Overrides, func(o lb.Override) bool { return !slices.Contains(names, o.Service) })
	return s
}
