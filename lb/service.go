package lb

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/render"
)

// Service is a set of endpoints, the routes that lead to them, and how they
// are balanced. One with only a Name and Endpoints adds those endpoints to the
// service as another owner defines it.
type Service struct {
	// Name is also the name of HAProxy's backend: letters, digits and "-_.".
	Name   string  `json:"name"`
	Routes []Route `json:"routes,omitempty"`
	// Protocol is what the endpoints speak. Default: that of the routes' listeners.
	Protocol Protocol `json:"protocol,omitempty"`
	// Balance picks the endpoint. Default [RoundRobin].
	Balance Balance `json:"balance,omitempty"`
	Health  Health  `json:"health,omitzero"`
	Sticky  Sticky  `json:"sticky,omitzero"`
	// DrainTimeout is how long a drain waits for work in flight. Default 30s.
	DrainTimeout time.Duration `json:"drain_timeout,omitempty"`
	// RejoinAfter is how long a drained endpoint stays out if nobody reports that
	// it stopped. This covers the restart that nobody reported. Default 60s.
	RejoinAfter time.Duration `json:"rejoin_after,omitempty"`
	// Snippet is HAProxy config for the backend, written as given.
	Snippet string `json:"snippet,omitempty"`

	Endpoints []Endpoint `json:"endpoints,omitempty"`
}

// Balance is a way to pick an endpoint.
type Balance string

// The ways to pick an endpoint.
const (
	RoundRobin Balance = "roundrobin"
	LeastConn  Balance = "leastconn"
)

// Route sends requests to a service. With no Host and no Path it is the
// listener's default. The most specific route wins: an exact host, then a
// wildcard, then any host; and for one host an exact path, then the longest prefix.
type Route struct {
	// Listener names the listener. Default: every HTTP listener.
	Listener string `json:"listener,omitempty"`
	// Host is a name, or "*." and a name for any one label in front of it.
	Host string `json:"host,omitempty"`
	// Path matches on whole segments: /api takes /api/x, not /apix.
	Path string `json:"path,omitempty"`
	// Match is how Path is compared. Default [Prefix].
	Match Match `json:"match,omitempty"`
}

// Match is how a route's path is compared.
type Match string

// The ways to compare a path.
const (
	Prefix Match = "prefix"
	Exact  Match = "exact"
)

// Health is a service's health check. The zero value is a TCP check.
type Health struct {
	// Type defaults to [HealthHTTP] with a Path, and to [HealthTCP] without.
	Type HealthType `json:"type,omitempty"`
	// Path is what an HTTP check asks for. Default "/".
	Path string `json:"path,omitempty"`
	// Interval is the time between checks. Default 2s.
	Interval time.Duration `json:"interval,omitempty"`
	// Rise is how many passes in a row bring an endpoint in. Default 1.
	Rise int `json:"rise,omitempty"`
	// Fall is how many failures in a row take it out. Default 2.
	Fall int `json:"fall,omitempty"`
}

// HealthType is a kind of health check.
type HealthType string

// The kinds of health check.
const (
	HealthTCP  HealthType = "tcp"  // passes if a connection opens
	HealthHTTP HealthType = "http" // passes on a status of 2xx or 3xx
	HealthNone HealthType = "none" // no check: an endpoint serves at once
)

// Sticky keeps each client on one endpoint.
type Sticky struct {
	// Cookie is the name of the cookie to set. Empty turns stickiness off.
	Cookie string `json:"cookie,omitempty"`
}

// Endpoint is one instance of a service.
type Endpoint struct {
	// ID, with the service and the owner, is the endpoint's identity, and names
	// HAProxy's server: letters, digits and "-_.:".
	ID string `json:"id"`
	// Address is "host:port". The host is an IP address, or a name that has
	// one, which is looked up again every few seconds. IPv4 is preferred.
	Address string `json:"address"`
	// Node is the machine that it runs on.
	Node string `json:"node,omitempty"`
	// Weight is its share of the traffic, from 1 to 256. Default 100.
	Weight int `json:"weight,omitempty"`
	// Run is any token that changes when its process restarts, such as the start time.
	Run string `json:"run,omitempty"`
	// Phase is what its owner knows of its process. Only a change of Phase has
	// an effect, so repeating a snapshot never undoes someone's drain or stop.
	Phase Phase `json:"phase,omitempty"`
}

// Phase is what an owner's [Snapshot] says of an endpoint's process.
type Phase string

// The phases. A change from draining or stopped to running is a re-add.
const (
	PhaseRunning  Phase = ""         // running, or the owner cannot tell
	PhaseDraining Phase = "draining" // about to stop; it does not rejoin by itself
	PhaseStopped  Phase = "stopped"
)

const (
	defaultWeight       = 100
	defaultDrainTimeout = 30 * time.Second
	defaultRejoinAfter  = 60 * time.Second
)

func validateServices(services []Service, listeners []Listener) error {
	if err := checkSize(services); err != nil {
		return &FieldError{Field: "services", Err: err}
	}
	var f faults
	seen := set[string]{}
	for i, s := range services {
		if err := checkName(s.Name); err != nil {
			f.addAt("services", i, &FieldError{Field: "name", Err: err})
		}
		f.addAt("services", i, alone(s.validate(listeners)))
		f.addAt("services", i, validateEndpoints(s.Endpoints))
		if !seen.add(s.Name) {
			f.addAt("services", i, &FieldError{Field: "name", Err: fmt.Errorf("two services are named %q", s.Name)})
		}
	}
	return f.err()
}

// validate checks a service's settings and routes. With no listeners, it does not check the routes against them.
func (s Service) validate(listeners []Listener) error {
	var f faults
	f.add("protocol", oneOf(s.Protocol, HTTP, TCP))
	f.add("balance", oneOf(s.Balance, RoundRobin, LeastConn))
	f.add("health", s.Health.validate())
	f.add("drain_timeout", checkDuration(s.DrainTimeout))
	f.add("rejoin_after", checkDuration(s.RejoinAfter))
	mode := s.mode(listeners)
	for i, r := range s.Routes {
		f.addAt("routes", i, r.validate(listeners, mode))
	}
	if len(f) == 0 {
		f.add("", s.pool(listeners, nil).Validate())
	}
	return f.err()
}

func (h Health) validate() error {
	var f faults
	f.add("type", oneOf(h.Type, HealthTCP, HealthHTTP, HealthNone))
	if h.Path != "" && h.Type != "" && h.Type != HealthHTTP {
		f.add("path", fmt.Errorf("a check of type %s has no path", h.Type))
	}
	f.add("interval", checkDuration(h.Interval))
	f.add("rise", checkCount(h.Rise, 1000))
	f.add("fall", checkCount(h.Fall, 1000))
	return f.err()
}

func (r Route) validate(listeners []Listener, mode render.Mode) error {
	var f faults
	f.add("match", oneOf(r.Match, Prefix, Exact))
	f.add("host", render.Match{Host: r.Host}.Validate())
	f.add("path", render.Match{Path: r.Path, Exact: r.Match == Exact}.Validate())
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
	seen := make(set[string], len(endpoints))
	for i, e := range endpoints {
		f.addAt("endpoints", i, e.validate())
		if !seen.add(e.ID) {
			f.addAt("endpoints", i, &FieldError{Field: "id", Err: fmt.Errorf("two endpoints have the id %q", e.ID)})
		}
	}
	return f.err()
}

func (e Endpoint) validate() error {
	var f faults
	f.add("id", checkID(e.ID))
	_, err := parseAddress(e.Address)
	f.add("address", err)
	f.add("node", checkLabel(e.Node))
	f.add("weight", checkCount(e.Weight, 256))
	f.add("run", checkLabel(e.Run))
	f.add("phase", oneOf(e.Phase, PhaseDraining, PhaseStopped))
	return f.err()
}
