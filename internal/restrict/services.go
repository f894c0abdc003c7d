package restrict

import (
	"reflect"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/lb/spec"
)

// This file gives a service the restrictions of a definition that has lost to it, since the loser's endpoints still serve.

// By returns the service with no weaker rules than another definition asks for.
// The restrictions of that one's routes hold for their paths on every host of the service,
// since each leads to the same endpoints.
func By(s, other spec.Service) spec.Service { return tighten(s, other, rulesBy) }

// ByNext is [By] for the next release of the same app. What cannot hold together stays as it is.
func ByNext(s, next spec.Service) spec.Service {
	return tighten(s, next, rulesByNext)
}

// HasGuards reports whether a service asks anything of a request before it may reach an endpoint.
func HasGuards(s *spec.Service) bool {
	return guards(s.Rules) || slices.ContainsFunc(s.Routes, func(r spec.Route) bool { return guards(r.Rules) || refuses(r) })
}

// guards reports whether the rules ask anything of a request before it may reach an endpoint.
func guards(r spec.Rules) bool { return r.Restricts() || r.RedirectHTTPS }

// refuses reports whether a route keeps a path from the endpoints by answering it with an error.
func refuses(r spec.Route) bool {
	return r.Respond != nil && r.Respond.Status >= 400 && strings.Trim(r.Path, "/") != ""
}

func tighten(s, other spec.Service, merge func(r, other spec.Rules) spec.Rules) spec.Service {
	s.Rules = merge(s.Rules, other.Rules)
	s.Routes = slices.Clone(s.Routes)
	for _, asked := range other.Routes {
		if refuses(asked) {
			asked.Allow = spec.Nobody()
		}
		if !guards(asked.Rules) || reflect.DeepEqual(s.Rules, merge(s.Rules, asked.Rules)) {
			continue
		}
		if len(s.Routes) == 0 { // its requests come by some other way
			s.Rules = merge(s.Rules, asked.Rules)
		}
		for i, r := range s.Routes {
			if r.Answers() || isMeantOpen(s, r, asked, other) {
				continue
			}
			moves := changesPath(s.Rules) || changesPath(other.Rules) || changesPath(r.Rules) || changesPath(asked.Rules)
			switch part, found := partFor(r, asked, moves); {
			case !found:
			case SameRequests(part, r):
				s.Routes[i].Rules = merge(r.Rules, asked.Rules)
			case !HasTwinIn(part, s.Routes): // or else that route has a turn of its own
				part.Rules = merge(r.Rules, asked.Rules)
				s.Routes = append(s.Routes, part)
			}
		}
	}
	return s
}

// isMeantOpen reports whether the other definition has a route of the service too, and keeps that apart from a restricted one.
func isMeantOpen(s spec.Service, r, asked spec.Route, other spec.Service) bool {
	if !HasTwinIn(r, other.Routes) {
		return false
	}
	ours, theirs := compile.Match(r), compile.Match(asked)
	switch sharesListener := r.Listener == asked.Listener || r.Listener == "" || asked.Listener == ""; {
	case !sharesListener || ours.Host != theirs.Host:
		return true
	case ours.Key() == theirs.Key():
		return false
	default:
		return HasTwinIn(asked, s.Routes) || ours.IsBelow(theirs) && !theirs.IsBelow(ours)
	}
}

// partFor returns a route for those of r's requests that another route's path and conditions take, and false if there are none.
// That is r itself if they cannot be told from the rest, as when either route moves the path that the endpoints get.
func partFor(r, other spec.Route, moves bool) (spec.Route, bool) {
	ours, theirs := compile.Match(r), compile.Match(other)
	switch {
	case moves || ours.Regex || theirs.Regex:
		return r, true
	case theirs.IsBelow(ours) && !ours.Exact && !ours.HasConditions():
		r.Path, r.Match = other.Path, other.Match
		r.Methods, r.Headers, r.Query, r.Cookies = other.Methods, other.Headers, other.Query, other.Cookies
		return r, true
	default:
		return r, ours.IsBelow(theirs) || theirs.IsBelow(ours)
	}
}
