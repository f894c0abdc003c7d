package restrict

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/lb/spec"
)

// SameRequests reports whether two routes take the same requests.
func SameRequests(r, other spec.Route) bool {
	return r.Listener == other.Listener && compile.Match(r).Key() == compile.Match(other).Key()
}

// MergeRoutes merges two routes that take the same requests. Where they disagree, r wins.
func MergeRoutes(r, other spec.Route) spec.Route {
	if len(r.Split) == 0 {
		r.Split = other.Split
	}
	r.Timeouts = cmp.Or(r.Timeouts, other.Timeouts)
	r.Rules = r.Merge(other.Rules)
	return r
}

// HasTwinIn reports whether any of some routes takes the same requests as r.
func HasTwinIn(r spec.Route, routes []spec.Route) bool {
	return slices.ContainsFunc(routes, func(other spec.Route) bool { return SameRequests(r, other) })
}

var (
	aroundHost = regexp.MustCompile(`^\w+://|:\d*/?$|/$`)
	// notLiteral matches where a path stops being text, be it meant as a pattern or not.
	notLiteral = regexp.MustCompile(`[^-\w/~%].*`)
)

// Close returns a route that refuses every request that this one could be meant for. It widens what is not sound until it is.
func Close(r spec.Route, isSound func(spec.Route) bool) (spec.Route, bool) {
	r.Split = nil
	r.Rules = spec.Rules{Allow: spec.Nobody()}
	if !isSound(spec.Route{Listener: r.Listener}) {
		r.Listener = ""
	}
	if !isSound(spec.Route{Listener: r.Listener, Host: r.Host}) {
		r.Host = aroundHost.ReplaceAllString(r.Host, "")
	}
	if !isSound(spec.Route{Listener: r.Listener, Path: r.Path, Match: r.Match}) {
		r.Path = route.BeforeStar(notLiteral.ReplaceAllString("/"+strings.TrimLeft(r.Path, "^/"), "*"))
		r.Match = ""
	}
	if !isSound(r) {
		r = spec.Route{Listener: r.Listener, Host: r.Host, Path: r.Path, Match: r.Match, Rules: r.Rules}
	}
	return r, isSound(r)
}
