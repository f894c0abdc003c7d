package rules

import (
	"cmp"
	"fmt"
	"strings"
)

// Target is where a route leads.
type Target struct {
	// Shares has one backend, or up to MaxShares to split the requests between.
	Shares []Share
	// Tag picks the backends' [spec.Rules].
	Tag string
}

// Share is a backend's part of a route. Weights are relative, and are kept to a hundredth of a percent.
type Share struct {
	Backend string
	Weight  int
}

// MaxShares is the most backends that one route can be split between.
const MaxShares = 8

// DieSides is how many outcomes the roll has that picks a side of a split.
const DieSides = 10000

// Value returns the target as a value of a frontend's map: "a", "a/tag", or
// "a/tag/b/1000/c/1500", where b takes a roll of the die below 1000, c one below
// 1500, and a the rest. One entry holds it all, so a change is atomic.
func (t Target) Value() string {
	if len(t.Shares) == 1 && t.Tag == "" {
		return t.Shares[0].Backend
	}
	total, sum := 0, 0
	for _, share := range t.Shares {
		total += share.Weight
	}
	value := t.Shares[0].Backend + "/" + cmp.Or(t.Tag, "-")
	for _, share := range t.Shares[1:] {
		sum += share.Weight
		value += fmt.Sprintf("/%s/%d", share.Backend, sum*DieSides/max(total, 1))
	}
	return value
}

// BackendsOf returns the backends that a value of a frontend's map leads to.
func BackendsOf(value string) []string {
	if IsChoice(value) {
		_, names, _ := ParseChoice(value)
		return names
	}
	var names []string
	for i, field := range strings.Split(value, "/") {
		if i%2 == 0 {
			names = append(names, field)
		}
	}
	return names
}
