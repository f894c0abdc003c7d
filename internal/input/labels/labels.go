// Package labels reads the lbctl.* vocabulary that Docker labels, Consul tags and Kubernetes annotations share.
package labels

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/spelling"
	"github.com/lbctl/lbctl/lb"
)

// Prefix begins every key.
const Prefix = "lbctl."

// Set is what the labels of one container, instance or Service say.
type Set struct {
	// Service has no name unless they opt in, and no routes unless they give a listener, host or path.
	Service lb.Service
	// Listeners is the value of lbctl.listener.
	Listeners     []string
	Port, Network string
	Weight        int
	Backup        bool
	// Unknown reports the keys that were ignored.
	Unknown error

	hosts, paths []string
	match        lb.Match
}

// Any reports whether there is a key of ours.
func Any(labels map[string]string) bool {
	for key := range labels {
		if ours(strings.ToLower(key)) {
			return true
		}
	}
	return false
}

// ours also takes the form that is usual in Kubernetes, so that it can be reported.
func ours(key string) bool { return strings.HasPrefix(key, Prefix) || strings.HasPrefix(key, "lbctl/") }

// Keys returns the vocabulary, without the prefix.
func Keys() []string { return slices.Sorted(maps.Keys(new(Set).setters())) }

// Parse reads the keys that are ours. It fails on a bad value, and on a key that
// may be a misspelt lbctl.allow, since ignoring that would let everyone in.
func Parse(labels map[string]string) (Set, error) {
	var s Set
	var bad, unknown []error
	setters := s.setters()
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		key := strings.TrimPrefix(strings.ToLower(label), Prefix)
		value := strings.TrimSpace(labels[label])
		switch kind, header, _ := strings.Cut(key, "."); {
		case !ours(strings.ToLower(label)):
		case kind == "request_headers" && header != "":
			setHeader(&s.Service.RequestHeaders, header, value)
		case kind == "response_headers" && header != "":
			setHeader(&s.Service.ResponseHeaders, header, value)
		case setters[key] != nil:
			if err := setters[key](value); err != nil {
				bad = append(bad, fmt.Errorf("%s: %w", label, err))
			}
		default:
			meant := spelling.Closest(strings.TrimPrefix(key, "lbctl/"), Keys())
			err := fmt.Errorf("unknown key %.80q", label)
			if meant != "" {
				err = fmt.Errorf("%w: did you mean %q?", err, Prefix+meant)
			}
			unknown = append(unknown, err)
			if meant == "allow" || strings.Contains(key, "allow") || strings.Contains(key, "whitelist") {
				bad = append(bad, err)
			}
		}
	}
	if n := len(OrAny(s.Listeners)) * len(OrAny(s.hosts)) * len(OrAny(s.paths)); n > maxRoutes {
		return s, fmt.Errorf("its listeners, hosts and paths make %d routes, past the limit of %d", n, maxRoutes)
	}
	s.Unknown, s.Service.Routes = errors.Join(unknown...), s.routes()
	return s, errors.Join(bad...)
}

var indexes = regexp.MustCompile(`(?m)^services\[0\][.:] ?(routes\[\d+\]\.)?`)

// Validate reports what is wrong with the service that the labels define.
func (s Set) Validate() error {
	s.Service.Name = cmp.Or(s.Service.Name, "unnamed")
	if err := (lb.Snapshot{Services: []lb.Service{s.Service}}).Validate(); err != nil {
		return errors.New(indexes.ReplaceAllString(err.Error(), ""))
	}
	return nil
}

// routes returns one for each listener, host and path.
func (s *Set) routes() (routes []lb.Route) {
	if len(s.Listeners)+len(s.hosts)+len(s.paths) == 0 {
		return nil
	}
	for _, listener := range OrAny(s.Listeners) {
		for _, host := range OrAny(s.hosts) {
			for _, path := range OrAny(s.paths) {
				routes = append(routes, lb.Route{Listener: listener, Host: host, Path: path, Match: s.match})
			}
		}
	}
	return routes
}

// OrAny returns a list, or for an empty one the one value that matches anything.
func OrAny(list []string) []string {
	if len(list) == 0 {
		return []string{""}
	}
	return list
}

// Endpoint returns e with the weight and the role that the labels give it.
func (s Set) Endpoint(e lb.Endpoint) lb.Endpoint {
	e.Weight = cmp.Or(s.Weight, e.Weight)
	e.Backup = s.Backup
	return e
}

type setter func(value string) error

// setters leaves out what names a local file or another service, which is not a tenant's to choose.
func (s *Set) setters() map[string]setter {
	v, h := &s.Service, &s.Service.Health
	tls := func() *lb.EndpointTLS {
		v.TLS = cmp.Or(v.TLS, &lb.EndpointTLS{})
		return v.TLS
	}
	return map[string]setter{
		"service":         text(&v.Name),
		"port":            text(&s.Port),
		"network":         text(&s.Network),
		"weight":          number(&s.Weight, 1, 256),
		"backup":          flag(&s.Backup),
		"listener":        list(&s.Listeners),
		"host":            list(&s.hosts),
		"path":            list(&s.paths),
		"match":           keyword(&s.match),
		"allow":           list(&v.Allow),
		"redirect_https":  flag(&v.RedirectHTTPS),
		"strip_prefix":    flag(&v.StripPrefix),
		"protocol":        keyword(&v.Protocol),
		"send_proxy":      number(&v.SendProxy, 1, 2),
		"tls.server_name": func(value string) error { return text(&tls().ServerName)(value) },
		"tls.insecure":    func(value string) error { return flag(&tls().Insecure)(value) },
		"balance":         keyword(&v.Balance),
		"hash_header":     text(&v.HashHeader),
		"sticky.cookie":   text(&v.Sticky.Cookie),
		"maxconn":         number(&v.MaxConn, 1, 1_000_000),
		"slow_start":      duration(&v.SlowStart),
		"replay":          keyword(&v.Replay),
		"retries": func(value string) error {
			v.Retries = new(int)
			return number(v.Retries, 0, 100)(value)
		},
		"timeouts.connect":  duration(&v.Timeouts.Connect),
		"timeouts.response": duration(&v.Timeouts.Response),
		"timeouts.queue":    duration(&v.Timeouts.Queue),
		"timeouts.tunnel":   duration(&v.Timeouts.Tunnel),
		"drain_timeout":     duration(&v.DrainTimeout),
		"rejoin_after":      duration(&v.RejoinAfter),
		"snippet":           text(&v.Snippet),
		"health.type":       keyword(&h.Type),
		"health.path":       text(&h.Path),
		"health.method":     text(&h.Method),
		"health.host":       text(&h.Host),
		"health.status":     text(&h.Status),
		"health.body":       text(&h.Body),
		"health.port":       number(&h.Port, 1, 65535),
		"health.interval":   duration(&h.Interval),
		"health.timeout":    duration(&h.Timeout),
		"health.rise":       number(&h.Rise, 1, 1000),
		"health.fall":       number(&h.Fall, 1, 1000),
	}
}

func setHeader(headers *map[string]string, name, value string) {
	if *headers == nil {
		*headers = map[string]string{}
	}
	(*headers)[name] = value
}

func text(to *string) setter {
	return func(value string) error {
		*to = value
		return nil
	}
}

func keyword[T ~string](to *T) setter {
	return func(value string) error {
		*to = T(strings.ToLower(value))
		return nil
	}
}

// maxRoutes bounds what one set of labels can cost.
const maxRoutes = 256

func list(to *[]string) setter {
	return func(value string) error {
		items := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
		if len(items) == 0 {
			return errors.New("is empty")
		}
		*to = items
		return nil
	}
}

func number(to *int, least, most int) setter {
	return func(value string) (err error) {
		*to, err = strconv.Atoi(value)
		if err != nil || *to < least || *to > most {
			return fmt.Errorf("%.60q is not a number from %d to %d", value, least, most)
		}
		return nil
	}
}

func flag(to *bool) setter {
	return func(value string) (err error) {
		*to, err = config.ParseBool(value)
		return err
	}
}

func duration(to *time.Duration) setter {
	return func(value string) (err error) {
		*to, err = config.ParseDuration(value)
		return err
	}
}
