package rules

import (
	"fmt"
	"strings"
)

// The value of a route's entry is one of these:
//
//	shop/plain                       a service, with no rules
//	shop/3f9a+allow+                 a service, with rules
//	shop/plain|canary/plain|1000     a split: see [Split]
//	?3@shop.test@1?shop/plain?       a choice: see [Choice]
//
// A service's name alone, as a program with a loop of its own writes it, gets that service's own rules.

// plainEnd ends the value for a service with no rules.
const plainEnd = "/plain"

// NoRoute is a value that sends a request on to the routes of wider hosts.
const NoRoute = ":"

// flagPages begins the flag that picks a route's error pages.
const flagPages = "pages"

// HasPages returns the condition that a request's route has the error pages with a tag.
func HasPages(tag string) string {
	return fmt.Sprintf("{ var(%s) -m sub +%s:%s+ }", routeVariable, flagPages, tag)
}

// HasRules reports whether a route's value counts on entries of the maps of rules, or on patterns.
func HasRules(value string) bool { return strings.ContainsAny(value, "+?") }

// SharesOf returns the values for the single services that a value leads to. For a choice, they are those of its fallback.
func SharesOf(value string) (shares []string) {
	if choice, ok := ParseChoice(value); ok {
		value = choice.Otherwise
	}
	if value == "" || value == NoRoute || value == fallBack || strings.HasPrefix(value, guardMark) {
		return nil
	}
	for i, field := range strings.Split(value, "|") {
		if i == 0 || i%2 == 1 {
			shares = append(shares, field)
		}
	}
	return shares
}

// ParseShare returns the parts of the value for one service. Its key is for [RuleEntry].
func ParseShare(share string) (service, key string, flags []string) {
	key, rest, _ := strings.Cut(share, "+")
	service, _, _ = strings.Cut(key, "/")
	if rest != "" {
		flags = strings.Split(strings.TrimSuffix(rest, "+"), "+")
	}
	return service, key, flags
}

// BackendsOf returns the backends that a value leads to.
func BackendsOf(value string) []string {
	names := SharesOf(value)
	for i, share := range names {
		names[i], _, _ = strings.Cut(share, "/")
	}
	return names
}

// Describe puts a value into words, for a message.
func Describe(value string) string { return strings.TrimSuffix(value, plainEnd) }
