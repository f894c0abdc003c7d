package fake

import (
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// admits reports whether the lines and the maps let a client reach a service, by a route's value for that.
func (w *process) admits(client netip.Addr, share string) bool {
	service, key, flags := rules.ParseShare(share)
	backend := w.backendOf(service)
	if backend == "" {
		return false
	}
	if !slices.Contains(flags, "allow") || !w.allowing.Has(backend) {
		return true
	}
	list, _ := w.lookUp(rules.RuleMap, rules.RuleEntry("allow", key).Key)
	verdict := longestPrefix(w.maps[path.Join(w.dir, rules.RangeMap)], list+"/"+rules.Hex(client))[1]
	return strings.HasPrefix(verdict, "pass")
}

// choose returns the outcome of a route's value for a request. Each pattern of a host is a row of look-aheads.
func (w *process) choose(listener, value string, request rules.Request) string {
	choice, isChoice := rules.ParseChoice(value)
	if !isChoice {
		return value
	}
	list, _ := rules.ParsePatternKey(choice.Host + "/ ")
	for _, entry := range w.maps[path.Join(w.dir, worker.PatternFile(listener, list))] {
		var tests []rules.Test
		for _, test := range strings.Split(entry[0], "(?=")[1:] {
			tests = append(tests, rules.Test(strings.TrimSuffix(test, ")")))
		}
		if strings.HasPrefix(rules.PatternKey(entry[0]), choice.Host+"/") && request.Passes(choice.Depth, tests) {
			return strings.Replace(entry[1], `\1`, choice.Otherwise, 1)
		}
	}
	return value
}
