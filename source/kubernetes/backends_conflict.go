package kubernetes

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/spec"
)

// checkJoin says why a Backend cannot join the older ones of its name. isSplitTo is whether another's route leads to them.
func (m member) checkJoin(older []member, isSplitTo bool) error {
	if len(older) == 0 {
		return nil
	}
	if err := lb.ValidateSnapshot(lb.Snapshot{Services: []lb.Service{m.settings()}}); err != nil {
		return fmt.Errorf("%s cannot join %s: %w", m, older[0], err)
	}
	for _, other := range older {
		var difference string
		switch {
		case m.hasOtherSettings(other):
			difference = "settings"
		case m.exposes(other) || other.exposes(m):
			difference = "pods and restrictions"
		case m.hasOtherRules(other, isSplitTo):
			difference = "rules for the whole service"
		default:
			continue
		}
		return fmt.Errorf("%s has other %s than %s: give one of them another name", m, difference, other)
	}
	return nil
}

// hasOtherSettings lets a Backend give settings to an older one that has none, unless they would change its layer.
func (m member) hasOtherSettings(older member) bool {
	ours, theirs := m.settings(), older.settings()
	switch {
	case roster.GivesNoSettings(ours):
		return false
	case roster.GivesNoSettings(theirs):
		return ours.Protocol == lb.TCP && older.hasRoutes()
	default:
		return !reflect.DeepEqual(ours, theirs)
	}
}

// exposes reports whether m's routes would lead to another Backend's pods without the restrictions that those have.
func (m member) exposes(other member) bool {
	hasOtherPods := other.Name != "" && other.target != m.target || len(other.Service.Endpoints) > 0
	if !hasOtherPods || !m.hasRoutes() || !other.hasRoutes() {
		return false
	}
	return !reflect.DeepEqual(m.Service, restrict.By(m.Service, other.Service))
}

// hasOtherRules reports whether two Backends have different rules for the whole service, which cannot move to their routes.
// Restrictions cannot move if some requests come by another way, and no route of the two is open to those anyway.
func (m member) hasOtherRules(older member, isSplitTo bool) bool {
	ours, theirs := m.Service.Rules, older.Service.Rules
	switch {
	case reflect.DeepEqual(ours, theirs):
		return false
	case !m.hasRoutes():
		return !reflect.ValueOf(ours).IsZero()
	case m.clashesWithItsRoutes() || older.clashesWithItsRoutes():
		return true
	default:
		differ := !reflect.DeepEqual(ours.Restrictions(), theirs.Restrictions())
		return differ && (isSplitTo || ours.Restricts() && theirs.Restricts())
	}
}

// clashesWithItsRoutes reports whether the Backend and one of its routes have restrictions that no route can have both of.
func (m member) clashesWithItsRoutes() bool {
	return slices.ContainsFunc(m.Service.Routes, func(r lb.Route) bool { return restrict.Clash(r.Rules, m.Service.Rules) })
}

// closedRoutes returns a route that refuses the requests of each restricted route of a Backend that is left out.
// A wider route would otherwise take them to the same pods.
func (m member) closedRoutes() (closed []lb.Route) {
	for _, r := range m.Service.Routes {
		if r.Restricts() || m.Service.Restricts() {
			r.Split = nil
			r.Rules = lb.Rules{Allow: spec.Nobody()}
			closed = append(closed, r)
		}
	}
	return closed
}
