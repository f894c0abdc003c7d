package fake

import (
	"net/netip"
	"path"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
)

// admits reports whether the maps of rules let a client reach a service by a route with a tag.
func (w *worker) admits(client netip.Addr, tag, service string) bool {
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
