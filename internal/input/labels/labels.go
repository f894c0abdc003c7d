// Package labels reads the lbctl.* vocabulary that Docker labels, Consul tags and Kubernetes annotations share.
package labels

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/lb"
)

// Prefix begins every key.
const Prefix = "lbctl."

// Set is what the labels of one container, instance or Service say.
type Set struct {
	// Service has no name unless they opt in, and no routes unless they give a listener, host or path.
	// Each of its settings is a label, under the key that it has in a file.
	Service lb.Service `label:",inline"`

	// These make the routes.
	Listeners []string `label:"listener"`
	Hosts     []string `label:"host"`
	Paths     []string `label:"path"`
	Match     lb.Match `label:"match"`
	// Each of those routes has these conditions.
	Methods []string          `label:"methods"`
	Headers map[string]string `label:"headers"`
	Query   map[string]string `label:"query"`
	Cookies map[string]string `label:"cookies"`

	// ShareHosts is for Kubernetes: the other namespaces that may use its hosts.
	// The field only makes the key known. The planner reads the annotation itself.
	ShareHosts string `label:"share_hosts"`

	// These are about the one endpoint.
	Port    string `label:"port"`
	Network string `label:"network"`
	Weight  int    `label:"weight"`
	Backup  bool   `label:"backup"`

	// Others has a container's further services.
	Others []Set `label:"-"`
	// Unknown reports the keys that were ignored.
	Unknown error `label:"-"`
}

// maxRoutes bounds what one set of labels can cost.
const maxRoutes = 256

// Any reports whether there is a key of ours.
func Any(labels map[string]string) bool {
	for key := range labels {
		if ours(strings.ToLower(key)) {
			return true
		}
	}
	return false
}

// mistakenPrefix matches the form that is usual in Kubernetes, and ours with two letters swapped or one left out.
var mistakenPrefix = regexp.MustCompile(`^(lbctl/|(blctl|lcbtl|lbtcl|lbclt|lbtl|lbcl|lbct)\.)`)

// ours also takes a mistaken prefix, so that it can be reported.
func ours(key string) bool { return strings.HasPrefix(key, Prefix) || mistakenPrefix.MatchString(key) }

// Keys returns the vocabulary, without the prefix, and without the keys that end in a name of the user's, such as a header's.
func Keys() []string {
	var keys []string
	for key, f := range vocabulary {
		if !f.isMap {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Parse is [List.Parse] for a map.
func Parse(labels map[string]string) (Set, error) { return FromMap(labels).Parse() }

// Parse reads the labels. It fails on a bad value, on repeats of a key that disagree, and on
// a key that may be a misspelt restriction, since ignoring that would let everyone in.
func (l List) Parse() (Set, error) {
	var s Set
	var bad, unknown []error
	for _, repeats := range l.byKey() {
		label := repeats[0].written
		key := repeats[0].key
		known, err := s.setAll(repeats)
		if err != nil {
			bad = append(bad, fmt.Errorf("%s: %w", label, err))
		}
		if known {
			continue
		}
		meant := prose.Closest(mistakenPrefix.ReplaceAllString(key, ""), Keys())
		err = unknownKey(label, meant)
		unknown = append(unknown, err)
		if looksRestrictive(key) {
			bad = append(bad, err)
		}
	}

	if s.Match == lb.Regex { // a pattern may have commas
		s.Paths = l.values("path")
	}
	if err := s.checkSize(0); err != nil {
		return s, err
	}
	s.Service.Routes = s.routes()
	s.Unknown = errors.Join(unknown...)
	return s, errors.Join(bad...)
}

// checkSize fails if its routes are too many to add to some others.
func (s *Set) checkSize(others int) error {
	if n := others + len(OrAny(s.Listeners))*len(OrAny(s.Hosts))*len(OrAny(s.Paths)); n > maxRoutes {
		return fmt.Errorf("its listeners, hosts and paths make %d routes, past the limit of %d", n, maxRoutes)
	}
	return nil
}

// nesting matches what comes before the key of a container's further service or route.
var nesting = regexp.MustCompile(`^((services?|routes?)\.[^.]*\.)+`)

// restriction matches the keys by which lbctl, or another proxy, keeps requests from a service, and the conditions of a route.
var restriction = regexp.MustCompile(strings.Join(slices.DeleteFunc(slices.Clone(restrict.Keys), isUse), "|") +
	`|^uses?(\.|$)|rule[-_.]?set|middleware` +
	`|(white|black|block)[-_]?list|auth|htpasswd|rate[-_.]?limit|limit[-_.]?r|body[-_.]?(size|limit)|max[-_.]?body` +
	`|client[-_.]?c[ae]|^(methods?|headers?|query|cookies)(\.|$)|^cookie\.`)

// isUse is for the one key that is too short to be looked for within others.
func isUse(key string) bool { return nesting.ReplaceAllString(key, "") == "use" }

func looksRestrictive(key string) bool {
	key = nesting.ReplaceAllString(mistakenPrefix.ReplaceAllString(key, ""), "")
	meant := key
	if _, known := vocabulary[key]; !known {
		meant = prose.Closest(key, Keys())
	}
	kind, _, named := strings.Cut(key, ".")
	isCondition := named && prose.Closest(kind, []string{"headers", "query", "cookies"}) != ""
	return isCondition && !isKnownKind(kind) || restriction.MatchString(key) || restriction.MatchString(meant)
}

func isKnownKind(kind string) bool {
	return slices.ContainsFunc(Keys(), func(key string) bool { return strings.HasPrefix(key, kind+".") })
}

// RestrictsMoreThan reports whether it has a key that may be meant to refuse requests, and that some other labels lack.
func (l List) RestrictsMoreThan(other List) bool {
	return slices.ContainsFunc(l, func(own label) bool {
		theirs := other.values(own.key)
		return len(theirs) == 0 && looksRestrictive(own.key) || isUse(own.key) && !slices.Contains(theirs, own.value)
	})
}

func unknownKey(label, meant string) error {
	if meant == "" {
		return fmt.Errorf("unknown key %.80q", label)
	}
	return fmt.Errorf("unknown key %.80q: did you mean %q?", label, Prefix+meant)
}

var indexes = regexp.MustCompile(`(?m)^services\[0\][.:] ?(routes\[\d+\]\.)?`)

// Validate reports what is wrong with the service that the labels define.
func (s Set) Validate() error {
	s.Service.Name = cmp.Or(s.Service.Name, "unnamed")
	if err := lb.ValidateSnapshot(lb.Snapshot{Services: []lb.Service{s.Service}}); err != nil {
		return errors.New(indexes.ReplaceAllString(err.Error(), ""))
	}
	return nil
}

// routes returns a route for each listener, host and path.
func (s *Set) routes() (routes []lb.Route) {
	conditions := len(s.Methods) + len(s.Headers) + len(s.Query) + len(s.Cookies)
	if len(s.Listeners)+len(s.Hosts)+len(s.Paths)+conditions == 0 {
		return nil
	}
	for _, listener := range OrAny(s.Listeners) {
		for _, host := range OrAny(s.Hosts) {
			for _, path := range OrAny(s.Paths) {
				routes = append(routes, lb.Route{
					Listener: listener, Host: host, Path: path, Match: s.Match,
					Methods: s.Methods, Headers: s.Headers, Query: s.Query, Cookies: s.Cookies,
				})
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
