package rules

import (
	"slices"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/lb/spec"
)

// A kind is one step that rules can take with a request: in HAProxy, and in Go for "lbctl why" and package lbtest.
type kind struct {
	// flag is a route's flag for the rule or, before a colon, the beginning of its flags.
	flag string
	// about is the comment above its lines.
	about string
	// tcp is whether it works without HTTP, and lua whether it works only where HAProxy has Lua.
	tcp, lua bool

	// check refuses a value that is out of range. It is nil if package validate does that.
	check func(spec.Rules) error
	// compile gives a draft the rule's flags and values. It is nil if an earlier step does that.
	compile func(*draft, Set)
	// lines writes the lines for a shape that has the flag, and apply does what they do.
	lines func(*writer)
	apply func(*Passage)
}

// kinds are in the order in which they apply. What a refusal is to have comes first, and a request
// is refused before anything is done to it. A preflight has no credentials, and uses up no limit.
var kinds = []kind{
	serverNames,
	corsHeaders,
	responseHeaders,
	addedResponseHeaders,
	allowList,
	denyList,
	redirectHTTPS,
	corsPreflight,
	maintenance,
	rateLimit,
	maxConnections,
	maxBody,
	basicAuth,
	forwardAuth,
	newPath,
	newQuery,
	redirect,
	requestHeaders,
	addedRequestHeaders,
	respond,
	responseTimeout,
}

// Check reports each fault that the kinds find in some rules, as a [spec.FieldError].
func Check(r spec.Rules) error {
	var f fault.List
	for _, k := range kinds {
		if k.check != nil {
			f.Add(k.flag, k.check(r))
		}
	}
	return f.Err()
}

// NeedLua reports whether some rules work only where HAProxy has Lua.
func NeedLua(r spec.Rules) bool { return uses(r, func(k kind) bool { return k.lua }) }

// NeedHTTP reports whether some rules have one that a TCP service would pass over.
func NeedHTTP(r spec.Rules) bool {
	return uses(r, func(k kind) bool { return !k.tcp }) || len(r.ErrorPages) > 0
}

// uses reports whether some rules have a kind that passes a test.
func uses(r spec.Rules, test func(kind) bool) bool {
	layer := &Layer{Rules: r}
	return slices.ContainsFunc(kinds, func(k kind) bool { return test(k) && k.isIn(layer) })
}

func (k kind) isIn(l *Layer) bool {
	var d draft
	if k.compile != nil {
		k.compile(&d, Set{Layers: []*Layer{l}, Route: RoutePath{Prefix: "/any"}})
	}
	return len(d.flags) > 0
}
