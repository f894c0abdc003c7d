// Package rules compiles routes and rules into HAProxy's lines and maps. It is pure.
//
// A section has lines only for what it uses: that is its [Shape]. The values are in maps, and change with no reload.
// A route's value names its service and its rules, as in "shop/3f9a+allow+request:x-team+". The flags between
// the pluses say which lines apply, and the part before them is in the keys of the values, as in "allow=shop/3f9a+".
// That part is a hash of the rules. So new values are added beside the old, and one change to the route's
// value swaps them whole. If an entry is missing, the request is refused.
//
// Each kind of rule has a file, and a row in the table in kinds.go.
package rules

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// The maps, as paths from the state folder.
const (
	RangeMap = "tables/ranges.map"
	// UserMap has hashes of passwords, which [Redact] takes out of any text.
	UserMap = "tables/users.map"
	// ValueMap has what many routes can share, such as a page or a list of origins, and what is said of a service or a host.
	ValueMap = "tables/values.map"
	// RuleMap has the values of each route's rules. See [RuleEntry].
	RuleMap = "tables/rules.map"
	// RewriteMap has patterns for its keys, which cannot be looked up one by one.
	RewriteMap = "tables/rewrites.map"
	// ServiceMap has each service's own rules, for the requests that the user's own lines send it.
	ServiceMap = "tables/services.map"
)

// Maps lists the maps, ordered so that each refers only to those before it.
var Maps = []string{RangeMap, UserMap, RewriteMap, ValueMap, RuleMap, ServiceMap}

// Entry names one entry of those maps.
type Entry struct{ Map, Key string }

// RuleEntry names one of a route's values, given the part of the route's own value before its flags. The key is a
// beginning of "NAME=ROUTE", so HAProxy finds it with no need to cut the flags off.
func RuleEntry(name, hash string) Entry { return Entry{Map: RuleMap, Key: name + "=" + hash + "+"} }

// Converter returns the one with which the lines read a map. HAProxy keeps a copy of a map for each kind.
func Converter(name string) string {
	if name == RangeMap || name == RuleMap {
		return "map_beg"
	}
	return "map"
}

// A Part is some entries that come and go together. Parts with one ID have the same entries.
type Part struct {
	ID      string
	Entries func() map[Entry]string
	// Needs are for lines that no route's value asks for at present, and that are to be there all the same.
	Needs []Need
}

// Readiness returns a part that keeps the lines for a value, which a route of a listener may get at any moment.
func Readiness(listener, value string) Part {
	return Part{ID: "ready", Entries: func() map[Entry]string { return nil }, Needs: NeedsOf(listener, "", value)}
}

func single(id string, e Entry, value string) Part {
	return Part{ID: id, Entries: func() map[Entry]string { return map[Entry]string{e: value} }}
}

// OwnRules returns a service's entry of [ServiceMap], given the value of its own rules.
func OwnRules(service, value string) Part {
	return single("own "+value, Entry{Map: ServiceMap, Key: service}, value)
}

// Digest is long enough that nobody can make rules that pass for another's.
func Digest(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

// escape makes text one word of a map and of a command, for HAProxy's url_dec to undo.
func escape(text string) string {
	var word strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || strings.IndexByte(`%+<"`, c) >= 0 {
			fmt.Fprintf(&word, "%%%02X", c)
		} else {
			word.WriteByte(c)
		}
	}
	return word.String()
}
