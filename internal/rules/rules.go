// Package rules keeps the rules of routes in HAProxy's maps, so that they can change with no reload. It is pure.
//
// A route's own entry has a tag. With the service's name, that leads to one entry of [RuleMap], whose
// fields say what to do. Long values, such as an allow-list, are entries of their own, which a field names.
// Tags and names are hashes of what they stand for. So new rules are added beside the old, and one change
// to the route's entry swaps them whole. If an entry is missing, the request is refused.
//
// A new kind of rule needs a place in [Set], a field in [Set.Compile], and its lines in [Block.Lines].
// Each kind has these in a file of its own.
package rules

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// The maps, as paths from the state folder.
const (
	RangeMap  = "tables/ranges.map"
	HeaderMap = "tables/headers.map"
	// UserMap has hashes of passwords, which [Redact] takes out of any text.
	UserMap  = "tables/users.map"
	ValueMap = "tables/values.map"
	RuleMap  = "tables/rules.map"
	// The keys of these two are patterns, and the first that matches wins.
	RewriteMap = "tables/rewrites.map"
	ChoiceMap  = "tables/choices.map"
)

// Maps lists the maps, ordered so that each refers only to those before it.
var Maps = []string{RangeMap, HeaderMap, UserMap, ValueMap, RewriteMap, RuleMap, ChoiceMap}

// HasPatterns reports whether the keys of a map are patterns, which cannot be looked up one by one.
func HasPatterns(name string) bool { return name == RewriteMap || name == ChoiceMap }

// Entry names one entry of those maps.
type Entry struct{ Map, Key string }

// A Part is some entries that come and go together. Parts with one ID have the same entries.
type Part struct {
	ID      string
	Entries func() map[Entry]string
}

// RouteKey is the key for the requests that reach a service by a route with a tag.
// For those that someone's own config sends it, the key is its name.
func RouteKey(tag, service string) string { return tag + "/" + service }

// Plain is the tag of a route with no rules. One with no tag at all is not ours, and gets its service's rules.
const Plain = "plain"

// Tag returns a route's tag, given the values for each service that it leads to.
// It begins with the tag that picks the route's error pages, which are in the config.
func Tag(pages string, values []string) string {
	return pages + "." + Digest(strings.Join(values, " "))
}

// HasTag reports whether the value of a route's entry counts on entries of these maps.
func HasTag(route string) bool {
	_, rest, _ := strings.Cut(route, "/")
	tag, _, _ := strings.Cut(rest, "/")
	return strings.Contains(tag, ".") || IsChoice(route)
}

func single(id string, e Entry, value string) Part {
	return Part{ID: id, Entries: func() map[Entry]string { return map[Entry]string{e: value} }}
}

// stored returns a part whose one entry has a value under its own hash.
func stored(mapName, value string) Part {
	id := Digest(mapName + value)
	return single(id, Entry{Map: mapName, Key: id}, value)
}

// Digest is long enough that nobody can make rules that pass for another's.
func Digest(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }
