package rules

import (
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/lb/spec"
)

// A Layer is the rules of one service, route or rule set. It is for one goroutine at a time.
type Layer struct {
	spec.Rules
	// Scope names the service or route, whose requests a limit counts together.
	Scope string
	// OfService is whether the rules are for a whole service.
	OfService bool
	// From says whose rules they are, for people, and RuleSet names the set that they are, if they are one.
	From, RuleSet string
	// ResponseTimeout is a route's own, or 0.
	ResponseTimeout time.Duration

	// allow and deny are the lists, once they have been parsed.
	allow, deny *Ranges
}

// Set is all that is done to the requests that reach one service by one route.
type Set struct {
	// The restrictions of all the Layers apply, and otherwise the later rules win.
	Layers []*Layer
	// Route is the path of the route, from which a new path is made.
	Route RoutePath
	// Maintenance is that of the service named Closed, or nil.
	Maintenance *spec.Maintenance
	Closed      string
	// Vouched are the lower-case names of the headers that only a [Verifier] may set.
	Vouched []string
	// Pages is the tag that picks the route's error pages, which are in the config.
	Pages string
	// Face is the route's own value among the guard's entries, which then need not apply it again.
	Face string
	// Owner, if set, has the guard read the path after a rewrite, for the routes of the service that it names.
	Owner string
}

// last returns the latest layer that passes a test, or else one with no rules.
func (s Set) last(test func(*Layer) bool) Layer {
	for _, layer := range slices.Backward(s.Layers) {
		if test(layer) {
			return *layer
		}
	}
	return Layer{}
}

// A draft collects the flags and values of a [Set], and the parts that those name.
type draft struct {
	flags []string
	// values has names and values in turn.
	values []string
	parts  []Part
	// isFace is whether the guard is to apply them, ahead of another route's rules.
	isFace bool
}

func (d *draft) flag(words ...string) { d.flags = append(d.flags, strings.Join(words, ":")) }

// put keeps a value, which must be one word, for [writer.load].
func (d *draft) put(name, value string) { d.values = append(d.values, name, value) }

// refer keeps the ID of a part as a value.
func (d *draft) refer(name string, p Part) {
	d.put(name, p.ID)
	d.parts = append(d.parts, p)
}

func (d *draft) compile(s Set) {
	for _, k := range kinds {
		if k.compile != nil {
			k.compile(d, s)
		}
	}
}

// Compile returns a route's value for one service, and the entries that it counts on.
func (s Set) Compile(service string) (value string, parts []Part) {
	var d draft
	d.compile(s)
	if s.Pages != "" {
		d.flag(flagPages, s.Pages)
	}
	d.guard(s)
	return d.finish(service)
}

func (d *draft) finish(service string) (value string, parts []Part) {
	if len(d.flags)+len(d.values) == 0 {
		return service + plainEnd, nil
	}
	key := service + "/" + Digest(strings.Join(slices.Concat(d.flags, d.values), " "))
	values := d.values
	own := Part{ID: key, Entries: func() map[Entry]string {
		entries := map[Entry]string{}
		for pair := range slices.Chunk(values, 2) {
			entries[RuleEntry(pair[0], key)] = pair[1]
		}
		return entries
	}}
	return strings.Join(slices.Concat([]string{key}, d.flags, []string{""}), "+"), append(d.parts, own)
}

// distinct returns, in order, the items of a list that differ in a key.
func distinct[T any](list []T, key func(T) string) []T {
	slices.SortFunc(list, func(a, b T) int { return strings.Compare(key(a), key(b)) })
	return slices.CompactFunc(list, func(a, b T) bool { return key(a) == key(b) })
}
