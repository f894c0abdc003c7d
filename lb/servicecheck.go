package lb

import (
	"errors"
	"fmt"
	"time"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
)

func validateServices(services []Service, listeners route.Listeners) error {
	if err := checkSize(services); err != nil {
		return &FieldError{Field: "services", Err: err}
	}
	var f faults
	seen := set.Set[string]{}
	for i, s := range services {
		if err := valid.Name(s.Name); err != nil {
			f.addAt("services", i, &FieldError{Field: "name", Err: err})
		}
		f.addAt("services", i, alone(s.validate(listeners)))
		f.addAt("services", i, validateEndpoints(s.Endpoints))
		if !seen.Add(s.Name) {
			f.addAt("services", i, &FieldError{Field: "name", Err: fmt.Errorf("two services are named %q", s.Name)})
		}
	}
	return f.err()
}

// validate checks a service's settings and routes. With no listeners, it does not check the routes against them.
func (s Service) validate(listeners route.Listeners) error {
	var f faults
	f.add("protocol", valid.OneOf(s.Protocol, HTTP, HTTP2, GRPC, TCP))
	f.add("balance", valid.OneOf(s.Balance, RoundRobin, LeastConn, HashSource, HashURI, HashHeader))
	if (s.Balance == HashHeader) != (s.HashHeader != "") {
		f.add("hash_header", errors.New(`goes with "balance: header", and that needs it`))
	}
	f.add("replay", valid.OneOf(s.Replay, ReplayIdempotent, ReplayAll, ReplayNone))
	f.add("send_proxy", valid.Count(s.SendProxy, 2))
	f.add("maxconn", valid.Count(s.MaxConn, 1_000_000))
	if s.Retries != nil {
		f.add("retries", valid.Count(*s.Retries, 100))
	}
	f.add("slow_start", valid.Duration(s.SlowStart))
	for _, d := range []time.Duration{s.Timeouts.Connect, s.Timeouts.Response, s.Timeouts.Queue, s.Timeouts.Tunnel} {
		f.add("timeouts", valid.Duration(d))
	}
	f.add("health", s.Health.validate())
	f.add("drain_timeout", valid.Duration(s.DrainTimeout))
	f.add("rejoin_after", valid.Duration(s.RejoinAfter))
	mode := s.mode(listeners)
	f.add("", s.Rules.validate(mode))
	for i, r := range s.Routes {
		f.addAt("routes", i, r.validate(listeners, mode))
	}
	if len(f) == 0 {
		f.add("", s.pool(listeners, nil).Validate())
	}
	return f.err()
}

func (h Health) asksHTTP() bool { return h.Path+h.Method+h.Host+h.Status+h.Body != "" }

func (h Health) validate() error {
	var f faults
	f.add("type", valid.OneOf(h.Type, HealthTCP, HealthHTTP, HealthNone))
	if h.asksHTTP() && h.Type != "" && h.Type != HealthHTTP {
		f.add("type", fmt.Errorf("a check of type %s has no path, method, host, status or body", h.Type))
	}
	f.add("port", valid.Count(h.Port, 65535))
	f.add("timeout", valid.Duration(h.Timeout))
	f.add("interval", valid.Duration(h.Interval))
	f.add("rise", valid.Count(h.Rise, 1000))
	f.add("fall", valid.Count(h.Fall, 1000))
	return f.err()
}

func validateEndpoints(endpoints []Endpoint) error {
	var f faults
	seen := make(set.Set[string], len(endpoints))
	for i, e := range endpoints {
		f.addAt("endpoints", i, e.validate())
		if !seen.Add(e.ID) {
			f.addAt("endpoints", i, &FieldError{Field: "id", Err: fmt.Errorf("two endpoints have the id %q", e.ID)})
		}
	}
	return f.err()
}

func (e Endpoint) validate() error {
	var f faults
	f.add("id", checkID(e.ID))
	_, err := address.Parse(e.Address)
	f.add("address", err)
	f.add("node", valid.Label(e.Node))
	f.add("weight", valid.Weight(e.Weight))
	f.add("run", valid.Label(e.Run))
	f.add("phase", valid.OneOf(e.Phase, PhaseUnready, PhaseDraining, PhaseStopped))
	return f.err()
}
