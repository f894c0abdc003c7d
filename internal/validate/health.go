package validate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

func checkHealth(h spec.Health) error {
	var f fault.List
	f.Add("type", valid.OneOf(h.Type, spec.HealthTCP, spec.HealthHTTP,
		spec.HealthGRPC, spec.HealthPostgres, spec.HealthMySQL, spec.HealthRedis, spec.HealthNone))
	asked := h
	if h.Type == spec.HealthGRPC { // its requests have a host too
		asked.Host = ""
	}
	if compile.AsksHTTP(asked) && h.Type != "" && h.Type != spec.HealthHTTP {
		f.Add("type", fmt.Errorf("a check of type %.60s has no path, method, host, status or body", h.Type))
	}
	f.Add("", checkDialogue(h))
	f.Add("port", valid.Count(h.Port, 65535))
	f.Add("timeout", valid.Duration(h.Timeout))
	f.Add("interval", valid.Duration(h.Interval))
	f.Add("rise", valid.Count(h.Rise, 1000))
	f.Add("fall", valid.Count(h.Fall, 1000))
	return f.Err()
}

// checkDialogue checks the keys of the checks that speak a protocol.
func checkDialogue(h spec.Health) error {
	var f fault.List
	onlyFor := func(key, value string, types ...spec.HealthType) {
		if value != "" && !slices.Contains(types, h.Type) {
			f.Add(key, fmt.Errorf("is only for a check whose type is one of %v", types))
		}
	}
	onlyFor("service", h.Service, spec.HealthGRPC)
	onlyFor("role", string(h.Role), spec.HealthPostgres, spec.HealthMySQL, spec.HealthRedis)
	onlyFor("user", h.User, spec.HealthPostgres, spec.HealthMySQL, spec.HealthRedis)
	onlyFor("password", h.Password, spec.HealthRedis)
	onlyFor("database", h.Database, spec.HealthPostgres)

	switch {
	case h.User == "" && (h.Type == spec.HealthMySQL || h.Type == spec.HealthPostgres && h.Role != ""):
		f.Add("user", errors.New("is required: name one that may log in with no password"))
	case h.Type == spec.HealthRedis && h.User != "" && h.Password == "":
		f.Add("password", errors.New("is required with a user"))
	}
	return f.Err()
}
