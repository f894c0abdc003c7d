package validate

import (
	"fmt"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

// OwnerSeparator joins an id and an owner, in the name of a server whose id another owner had first.
const OwnerSeparator = "::"

// Endpoint checks one endpoint.
func Endpoint(e spec.Endpoint) error {
	var f fault.List
	f.Add("id", checkID(e.ID))
	_, err := address.Parse(e.Address)
	f.Add("address", err)
	f.Add("node", valid.Label(e.Node))
	f.Add("weight", valid.Weight(e.Weight))
	f.Add("run", valid.Label(e.Run))
	f.Add("phase", valid.OneOf(e.Phase, spec.PhaseUnready, spec.PhaseDraining, spec.PhaseStopped))
	return f.Err()
}

func checkEndpoints(checkEndpoints []spec.Endpoint) error {
	var f fault.List
	seen := make(set.Set[string], len(checkEndpoints))
	for i, e := range checkEndpoints {
		f.AddAt("endpoints", i, Endpoint(e))
		if !seen.Add(e.ID) {
			f.AddAt("endpoints", i, &spec.FieldError{Field: "id", Err: fmt.Errorf("two endpoints have the id %.300q", e.ID)})
		}
	}
	return f.Err()
}

func checkID(checkID string) error {
	if strings.Contains(checkID, OwnerSeparator) {
		return fmt.Errorf("%.300q contains %q, which is kept for HAProxy's server names", checkID, OwnerSeparator)
	}
	return valid.ID(checkID)
}
