// Package restrict sees that no definition is a way around another's restrictions. It applies
// [spec.Rules.Merge] to whole routes and services, and closes the routes whose restrictions cannot be enforced. It is pure.
package restrict

import (
	"reflect"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/lb/spec"
)

// Keys has the config file's key for each kind of restriction, such as "basic_auth".
var Keys = keysOfRestrictions()

func keysOfRestrictions() (keys []string) {
	for field := range reflect.TypeFor[spec.Rules]().Fields() {
		if field.Tag.Get("rule") == "restriction" {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			keys = append(keys, key)
		}
	}
	return keys
}

// IsClosed reports whether some rules have the allow-list of [spec.Nobody].
func IsClosed(r spec.Rules) bool { return slices.Equal(r.Allow, spec.Nobody()) }

// Clash reports whether two sets of rules each have a restriction of a kind that a request can have only one of.
func Clash(r, other spec.Rules) bool {
	return differ(r.BasicAuth, other.BasicAuth) || differ(r.ForwardAuth, other.ForwardAuth) ||
		differ(r.RateLimit, other.RateLimit)
}

func changesPath(r spec.Rules) bool { return r.StripPrefix || r.Rewrite.Path+r.Rewrite.Prefix != "" }

// rulesBy returns the rules with all that another's ask of a request before it may reach an endpoint.
func rulesBy(r, other spec.Rules) spec.Rules {
	asked := other.Restrictions()
	asked.RedirectHTTPS = other.RedirectHTTPS
	return r.Merge(asked)
}

// rulesByNext is rulesBy, but leaves out each restriction that would let nobody in beside the present one.
// A user of both keeps the present password.
func rulesByNext(r, next spec.Rules) spec.Rules {
	closes := func(part spec.Rules) bool { return IsClosed(r.Merge(part)) }
	if r.BasicAuth != nil && next.BasicAuth != nil {
		next.BasicAuth = new(usersNamedIn(*r.BasicAuth, *next.BasicAuth))
	}
	if closes(spec.Rules{BasicAuth: next.BasicAuth}) {
		next.BasicAuth = nil
	}
	if closes(spec.Rules{ForwardAuth: next.ForwardAuth}) {
		next.ForwardAuth = nil
	}
	if closes(spec.Rules{RateLimit: next.RateLimit}) {
		next.RateLimit = nil
	}
	if r.Allow != nil && closes(spec.Rules{Allow: next.Allow}) {
		next.Allow = nil
	}
	return rulesBy(r, next)
}

// usersNamedIn returns the list with just the users whose names another has.
func usersNamedIn(a, other spec.BasicAuth) spec.BasicAuth {
	a.Users = slices.DeleteFunc(slices.Clone(a.Users), func(line string) bool {
		name, _, _ := strings.Cut(line, ":")
		return !slices.ContainsFunc(other.Users, func(theirs string) bool { return strings.HasPrefix(theirs, name+":") })
	})
	return a
}

func differ[T any](a, b *T) bool { return a != nil && b != nil && !reflect.DeepEqual(a, b) }
