// Package rules keeps the rules of routes in HAProxy's maps, so that they can change with no reload. It is pure.
//
// A route's own entry has a tag. With the service's name, that leads to one entry of [RuleMap], whose
// fields say what to do. Long values, such as an allow-list, are entries of their own, which a field names.
// Tags and names are hashes of what they stand for. So new rules are added beside the old, and one change
// to the route's entry swaps them whole. If an entry is missing, the request is refused.
//
// A new kind of rule needs a place in [Set], a field in [Set.Compile], and its lines in [Block.Lines].
package rules

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
)

// The maps, as paths from the state folder.
const (
	RangeMap  = "tables/ranges.map"
	HeaderMap = "tables/headers.map"
	RuleMap   = "tables/rules.map"
)

// Maps lists them so that each refers only to those before it.
var Maps = []string{RangeMap, HeaderMap, RuleMap}

// Entry names one entry of those maps.
type Entry struct{ Map, Key string }

// A Part is some entries that come and go together. Parts with one ID have the same entries.
type Part struct {
	ID      string
	Entries func() map[Entry]string
}

// Set is all that is done to the requests that reach one service by one route.
type Set struct {
	// Allow has the clients that may connect, and Guard those that may send a disguised path. Nil allows all.
	Allow, Guard  *Ranges
	RedirectHTTPS bool
	// StripPrefix is taken off the path.
	StripPrefix                     string
	RequestHeaders, ResponseHeaders Headers
}

// The fields of an entry of [RuleMap], which bars divide. An empty one does nothing.
const (
	fieldAllow = iota + 1
	fieldGuard
	fieldRedirect
	fieldPrefix
	fieldRequestHeaders
	fieldResponseHeaders
	fieldCount = iota
)

// None is the value of an entry with no rules.
const None = "|"

// Compiled is a [Set] in the form that the maps have.
type Compiled struct {
	// Value is for its entry of [RuleMap].
	Value string
	parts []Part
}

// Compile returns the set as entries.
func (s Set) Compile() Compiled {
	var c Compiled
	var fields [1 + fieldCount]string
	refer := func(field int, p Part) {
		fields[field] = p.ID
		c.parts = append(c.parts, p)
	}
	if s.Allow != nil {
		refer(fieldAllow, s.Allow.part())
	}
	if s.Guard != nil {
		refer(fieldGuard, s.Guard.part())
	}
	if s.RedirectHTTPS {
		fields[fieldRedirect] = "https"
	}
	fields[fieldPrefix] = url.QueryEscape(strings.TrimRight(s.StripPrefix, "/"))
	if len(s.RequestHeaders) > 0 {
		refer(fieldRequestHeaders, s.RequestHeaders.part())
	}
	if len(s.ResponseHeaders) > 0 {
		refer(fieldResponseHeaders, s.ResponseHeaders.part())
	}
	c.Value = strings.TrimRight(strings.Join(fields[1:], "|"), "|") + "|"
	return c
}

// Parts returns all the entries that put the rules under a key of [RuleMap].
func (c Compiled) Parts(key string) []Part {
	return append([]Part{single(key+" "+c.Value, Entry{Map: RuleMap, Key: key}, c.Value)}, c.parts...)
}

// RouteKey is the key for the requests that reach a service by a route with a tag.
// For those that someone's own config sends it, the key is its name.
func RouteKey(tag, service string) string { return tag + "/" + service }

// Plain is the tag of a route with no rules. One with no tag at all is not ours, and gets its service's rules.
const Plain = "plain"

// Tag returns a route's, given the values for each service that it leads to.
// It begins with the tag that picks the route's error pages, which are in the config.
func Tag(pages string, values []string) string {
	return pages + "." + digest(strings.Join(values, " "))
}

// HasTag reports whether the value of a route's entry has one, and so counts on entries of these maps.
func HasTag(route string) bool {
	_, rest, _ := strings.Cut(route, "/")
	tag, _, _ := strings.Cut(rest, "/")
	return strings.Contains(tag, ".")
}

func single(id string, e Entry, value string) Part {
	return Part{ID: id, Entries: func() map[Entry]string { return map[Entry]string{e: value} }}
}

// digest is long enough that nobody can make rules that pass for another's.
func digest(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }
