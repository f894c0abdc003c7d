package lb

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/render"
)

func validateServices(services []Service, listeners []Listener) error {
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
func (s Service) validate(listeners []Listener) error {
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

func (r Route) validate(listeners []Listener, mode render.Mode) error {
	var f faults
	f.add("match", valid.OneOf(r.Match, Prefix, Exact))
	f.add("host", render.Match{Host: r.Host}.Validate())
	f.add("path", render.Match{Path: r.Path, Exact: r.Match == Exact}.Validate())
	f.add("", validateSplit(r.Split))
	f.add("", r.Rules.validate(mode))
	if listeners == nil {
		return f.err()
	}
	on := r.listeners(listeners)
	switch {
	case len(on) == 0 && r.Listener == "":
		f.add("listener", errors.New("is required, since there is no HTTP listener"))
	case len(on) == 0:
		var names []string
		for _, l := range listeners {
			names = append(names, l.Name)
		}
		f.add("listener", fmt.Errorf("there is no listener %q: there is %s", r.Listener, strings.Join(names, ", ")))
	default:
		f.add("listener", r.fits(on[0], mode))
	}
	return f.err()
}

// fits reports why a route to a service of the given mode cannot be on a listener.
func (r Route) fits(l Listener, mode render.Mode) error {
	if l.Protocol.mode() != mode {
		return fmt.Errorf("listener %q is %s, and the service is %s", l.Name, l.Protocol, mode)
	}
	if l.Protocol == TCP && (r.Host != "" || r.Path != "") {
		return fmt.Errorf("listener %q is tcp, and sees no host or path", l.Name)
	}
	if mode == render.TCP && r.Path != "" {
		return fmt.Errorf("listener %q is %s, and sees no path", l.Name, l.Protocol)
	}
	return nil
}

// listeners returns those that the route is on.
func (r Route) listeners(all []Listener) []Listener {
	return slices.DeleteFunc(slices.Clone(all), func(l Listener) bool {
		return l.Name != r.Listener && (r.Listener != "" || l.Protocol.mode() != render.HTTP)
	})
}

func (r Route) key() string {
	return render.Match{Host: r.Host, Path: r.Path, Exact: r.Match == Exact}.Key()
}

func (s Service) mode(listeners []Listener) render.Mode {
	if s.Protocol == "" {
		for _, r := range s.Routes {
			if on := r.listeners(listeners); len(on) > 0 {
				return on[0].Protocol.mode()
			}
		}
	}
	return s.Protocol.mode()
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
