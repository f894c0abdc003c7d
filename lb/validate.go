package lb

import (
	"fmt"
	"strings"

	"github.com/lbctl/lbctl/internal/valid"
)

// Past a limit, input is refused and nothing changes.
const (
	maxEndpoints = 200_000
	maxServices  = 20_000
)

func checkSize(services []Service) error {
	endpoints := 0
	for _, s := range services {
		endpoints += len(s.Endpoints)
	}
	return checkTotals(len(services), endpoints)
}

func checkTotals(services, endpoints int) error {
	if services > maxServices {
		return errorf(ErrInvalid, "%d services are past the limit of %d", services, maxServices)
	}
	if endpoints > maxEndpoints {
		return errorf(ErrInvalid, "%d endpoints are past the limit of %d", endpoints, maxEndpoints)
	}
	return nil
}

func checkID(id string) error {
	if strings.Contains(id, ownerSeparator) {
		return fmt.Errorf("%q contains %q, which is kept for HAProxy's server names", id, ownerSeparator)
	}
	return valid.ID(id)
}
