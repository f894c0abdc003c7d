package validate

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// maxUsed bounds the sets that one listener, service or route uses.
const maxUsed = 32

// RuleSets checks the config's sets, each by itself. One with a bad restriction is rejected alone, so that
// its users close: were the config refused, whoever was to be kept out would still get in.
func RuleSets(sets map[string]spec.Rules) error {
	var f fault.List
	for _, name := range slices.Sorted(maps.Keys(sets)) {
		if err := valid.Name(name); err != nil {
			f.Add("", err)
			continue
		}
		if len(sets[name].Use) > 0 {
			f.Add(name+".use", errors.New("a rule set cannot use another: list both where they are used"))
		}
		err := RuleSet(sets[name])
		if reflect.ValueOf(sets[name]).IsZero() || checkRules(sets[name].Restrictions(), render.HTTP) != nil {
			err = fault.Alone(err)
		}
		f.Add(name, err)
	}
	return f.Err()
}

// RuleSet checks the rules of one.
func RuleSet(r spec.Rules) error {
	if reflect.ValueOf(r).IsZero() {
		return errors.New("has no rules, as if they had been lost: to do without it, take it out of each use")
	}
	return checkRules(r, render.HTTP)
}

func checkUse(names []string) error {
	if len(names) > maxUsed {
		return fmt.Errorf("%d rule sets are past the limit of %d", len(names), maxUsed)
	}
	for _, name := range names {
		if err := valid.Name(name); err != nil {
			return err
		}
	}
	return nil
}

// Layers checks that all the rules which a route's requests meet can be enforced together. The later win.
func Layers(layers []spec.Rules, m route.Match) error {
	var all spec.Rules
	for _, r := range slices.Backward(layers) {
		all = all.Merge(r)
	}
	if err := checkCounters(layers...); err != nil {
		return err
	}
	if size(all.RequestHeaders, all.AddRequestHeaders) > 2*maxHeaderBytes ||
		size(all.ResponseHeaders, all.AddResponseHeaders) > 2*maxHeaderBytes {
		return fmt.Errorf("the headers to set are longer than the limit of %d bytes in all", 2*maxHeaderBytes)
	}
	return checkPathChange(all, m)
}

func checkCounters(layers ...spec.Rules) error {
	if n := rules.Counters(layers...); n > rules.MaxCounters {
		return fmt.Errorf("it has %d limits on a client in all, and HAProxy can count %d: "+
			"leave out a rate_limit or a max_connections", n, rules.MaxCounters)
	}
	return nil
}

func size(all ...map[string]string) (bytes int) {
	for _, headers := range all {
		for name, value := range headers {
			bytes += len(name) + len(value)
		}
	}
	return bytes
}
