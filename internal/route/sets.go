package route

import (
	"slices"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
)

// A RuleSet is rules that are taken by their name.
type RuleSet struct {
	Name  string
	Rules spec.Rules
}

// RuleSets are in the order in which they are used, so the later win.
type RuleSets []RuleSet

// Under returns some rules merged with the sets that they use. That tells which kinds of rule there are.
// It is not what is enforced: there each set is a layer, so that two logins can both be asked for.
func (sets RuleSets) Under(r spec.Rules) spec.Rules {
	r.Use = nil
	for _, set := range slices.Backward(sets) {
		r = r.Merge(set.Rules)
	}
	return r
}

// layers returns a layer for each set, as some service, route or listener has it.
// A set's limits count each user's requests apart.
func (sets RuleSets) layers(user rules.Layer) (layers []*rules.Layer) {
	for _, set := range sets {
		layers = append(layers, &rules.Layer{
			Rules:     set.Rules,
			Scope:     user.Scope + " uses " + set.Name,
			OfService: user.OfService,
			From:      "rule set " + set.Name + " of " + user.From,
			RuleSet:   set.Name,
		})
	}
	return layers
}

// layersWith returns the layers of the sets, and then that of their user.
func (sets RuleSets) layersWith(user rules.Layer) []*rules.Layer {
	user.Use = nil
	return append(sets.layers(user), &user)
}

// restrictionsOf returns the restrictions of each layer that has any.
func restrictionsOf(layers []*rules.Layer) (restrictions []*rules.Layer) {
	for _, l := range layers {
		if l.Restricts() {
			only := *l
			only.Rules, only.ResponseTimeout = l.Restrictions(), 0
			restrictions = append(restrictions, &only)
		}
	}
	return restrictions
}

// listenerLayers returns the layers that a claim has from its listener. Each route there has the same,
// so none is a way around another's.
func (c Claim) listenerLayers() []*rules.Layer {
	if len(c.Route.ListenerSets) == 0 {
		return nil
	}
	name := "listener " + c.Listener
	return c.Route.ListenerSets.layers(rules.Layer{Scope: name, OfService: true, From: name})
}
