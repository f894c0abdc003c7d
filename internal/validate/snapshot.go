package validate

import (
	"fmt"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

// Services checks some services with their endpoints. With nil listeners, it does not check the routes against them.
func Services(services []spec.Service, listeners route.Listeners) error {
	if err := Size(services); err != nil {
		return &spec.FieldError{Field: "services", Err: err}
	}
	var f fault.List
	var seen set.Set[string]
	for i, s := range services {
		f.AddAt("services", i, fault.In("name", valid.Name(s.Name)))
		f.AddAt("services", i, fault.Alone(Service(s, listeners)))
		f.AddAt("services", i, checkEndpoints(s.Endpoints))
		if !seen.Add(s.Name) {
			f.AddAt("services", i, fault.In("name", fmt.Errorf("two services are named %.300q", s.Name)))
		}
	}
	return f.Err()
}

// Past a limit, input is refused and nothing changes.
const (
	maxEndpoints = 200_000
	maxServices  = 20_000
)

// Size refuses more services or endpoints than a store takes.
func Size(services []spec.Service) error {
	endpoints := 0
	for _, s := range services {
		endpoints += len(s.Endpoints)
	}
	return Totals(len(services), endpoints)
}

// Totals is [Size] for counts.
func Totals(services, endpoints int) error {
	if services > maxServices {
		return fault.Errorf(spec.ErrInvalid, "%d services are past the limit of %d", services, maxServices)
	}
	if endpoints > maxEndpoints {
		return fault.Errorf(spec.ErrInvalid, "%d endpoints are past the limit of %d", endpoints, maxEndpoints)
	}
	return nil
}
