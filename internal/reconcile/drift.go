package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// drift describes the servers that someone else has changed since they were last read.
func drift(last, live, want render.Backend) []Repair {
	var names set.Set[string]
	for _, s := range slices.Concat(live.Servers, want.Servers) {
		if !haproxy.IsHelper(s.Name) { // one that could not be deleted at once is nobody's doing
			names.Add(s.Name)
		}
	}
	var repairs []Repair
	for _, name := range slices.Sorted(maps.Keys(names)) {
		is := describeServer(live, name)
		should := describeServer(want, name)
		if slices.Equal(is, should) || slices.Equal(is, describeServer(last, name)) {
			continue
		}
		if len(is) > 1 && len(should) > 1 { // it is on both sides, so say only what differs
			is, should = without(is, should), without(should, is)
		}
		repairs = append(repairs, Repair{
			Backend: live.Name,
			Server:  name,
			Before:  strings.Join(is, ", "),
			After:   strings.Join(should, ", "),
		})
	}
	return repairs
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

func describeServer(b render.Backend, server string) []string {
	s, ok := carry.Find(b.Servers, server)
	if !ok {
		return []string{"absent"}
	}
	checks := "checks on"
	switch {
	case s.Unchecked:
		checks = "checks off"
	case b.Pool.Check == nil && s.Down:
		checks = "marked down"
	case b.Pool.Check == nil:
		checks = "marked up"
	}
	words := []string{"address " + s.Address.String(), fmt.Sprint("weight ", s.Weight), "state " + s.Admin.String(), checks}
	if isLimited(b.Pool) {
		words = append(words, fmt.Sprint("maxconn ", cmp.Or(s.MaxConn, b.Pool.MaxConn)))
	}
	return words
}

func ruleDrift(e rules.Entry, is, should string) Repair {
	entry := "entry " + rules.Redact(e.Key) + " of " + path.Base(e.Map)
	is, should = rules.RedactValue(e.Key, is), rules.RedactValue(e.Key, should)
	if is == "" {
		return Repair{Before: "no " + entry, After: should}
	}
	return Repair{Before: entry + " as " + is, After: should}
}

func routeDrift(id route.ID, is, should string) Repair {
	describe := func(value string) string {
		if value == "" {
			return fmt.Sprintf("no route %s on %s", rules.Redact(id.Key), id.Listener)
		}
		return fmt.Sprintf("route %s on %s to %s", rules.Redact(id.Key), id.Listener, rules.Describe(value))
	}
	return Repair{Before: describe(is), After: describe(should)}
}
