package fake

import (
	"net/netip"
	"path"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
)

// admits reports whether the maps of rules let a client reach a service by a route with a tag.
func (w *process) admits(client netip.Addr, tag, service string) bool {
	if tag == rules.Plain {
		return true
	}
	fields, found := w.lookUp(rules.RuleMap, rules.RouteKey(tag, service))
	list, _, _ := strings.Cut(fields, "|")
	if !found || list == "" {
		return found
	}
	return longestPrefix(w.maps[path.Join(w.dir, rules.RangeMap)], list+"/"+rules.Hex(client))[0] != ""
}

// choose returns the outcome of a route's value for a request. Each pattern of a choice is a row of look-aheads.
func (w *process) choose(value string, request rules.Subject) string {
	if !rules.IsChoice(value) {
		return value
	}
	id, _, otherwise := rules.ParseChoice(value)
	for _, entry := range w.maps[path.Join(w.dir, rules.ChoiceMap)] {
		var tests []rules.Test
		for _, test := range strings.Split(entry[0], "(?=")[1:] {
			tests = append(tests, rules.Test(strings.TrimSuffix(test, ")")))
		}
		if rules.ChoiceOf(entry[0]) == id && entry[1] != `\1` && request.Passes(tests) {
			return entry[1]
		}
	}
	return otherwise
}
