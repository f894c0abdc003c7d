package reconcile

import (
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// Forecast takes the same part of the config before and after a change, each as an update that has everything.
// It returns why the change would need a reload, and a plan for that part.
func Forecast(before, after Update, base *worker.BaseConfig, v Vacancies) (reasons []string, plan render.Plan, err error) {
	have, want := before.beside(v, base), after.beside(v, base)
	plan, err = render.Diff(have.config(), want.config())
	if err != nil {
		return nil, plan, err
	}
	stays := func(name string) bool { return have.backends[name] != nil && want.backends[name] != nil }
	changed, err := render.Diff(have.part(stays), want.part(stays))

	j := reloadPolicy{running: have, want: want, offer: v.Offer, mentioned: snippetWords(have, want).Union(v.Mentioned)}
	return slices.Concat(changed.Reload, j.comingAndGoing(v.Taken), j.lacking(v.Shapes)), plan, err
}

// beside returns the model for a part of the config, with the lines that HAProxy has loaded for the sake of the rest:
// any in a frontend, and in a backend that for being asked by a forward_auth.
func (u Update) beside(v Vacancies, base *worker.BaseConfig) model {
	m := u.model(base)
	keep := func(section, name string) { m.shapes[section] = rules.Shape(m.shapes[section]).With(name) }
	for _, f := range m.frontends {
		section := rules.ListenerSection(f.Name)
		for _, name := range v.Shapes[section] {
			keep(section, name)
		}
	}
	for backend := range m.backends {
		if rules.Shape(v.Shapes[backend]).Has(rules.NeedAsked) {
			keep(backend, rules.NeedAsked)
		}
	}
	return m
}

// OtherBackends returns those that it does not have, and in which its routes or rules need lines.
func (u Update) OtherBackends() (names set.Set[string]) {
	m, _ := newModel(u)
	for section := range m.shapes {
		if _, isFrontend := rules.ListenerOf(section); !isFrontend && u.Backends[section] == nil {
			names.Add(section)
		}
	}
	return names
}

// HasManyRules reports whether its rules have more entries than are sent with no reload.
func (u Update) HasManyRules() bool {
	var seen set.Set[string]
	entries := 0
	for _, parts := range u.Rules {
		for _, p := range parts {
			if entries <= maxRuleChanges && seen.Add(p.ID) {
				entries += len(p.Entries())
			}
		}
	}
	return entries > maxRuleChanges
}

// part returns the config with only the backends that pass a test.
func (m model) part(test func(name string) bool) render.Config {
	m.backends = maps.Clone(m.backends)
	maps.DeleteFunc(m.backends, func(name string, _ *render.Backend) bool { return !test(name) })
	return m.config()
}

// lacking returns a reason for each section that has been loaded without lines that it is to have, and one for the rules.
func (j reloadPolicy) lacking(loadedShapes map[string][]string) (reasons []string) {
	loaded := j.running
	loaded.shapes = loadedShapes
	for _, section := range slices.Sorted(maps.Keys(j.want.shapes)) {
		if reason := loaded.shapeReason(section, j.want); reason != "" {
			reasons = append(reasons, reason)
		}
	}
	var entries []rules.Entry
	for e, value := range j.want.rules {
		if j.running.rules[e] != value {
			entries = append(entries, e)
		}
	}
	if reason := rulesReloadReason(entries, j.want.rules, j.offer); reason != "" {
		reasons = append(reasons, reason)
	}
	return reasons
}

// comingAndGoing returns a reason for each backend that is on one side only, and needs a reload.
func (j reloadPolicy) comingAndGoing(taken map[string]int) (reasons []string) {
	for _, name := range j.running.backendNames() {
		if obstacle := j.obstacle(name); j.want.backends[name] == nil && obstacle != "" {
			reasons = append(reasons, wasRemoved(name, obstacle))
		}
	}
	needed := map[string]int{}
	maps.Copy(needed, taken)
	for _, name := range j.want.backendNames() {
		if j.running.backends[name] != nil {
			continue
		}
		id, obstacle := j.arrival(j.want.backends[name])
		needed[id.Profile]++
		if obstacle == "" && !j.offer.Adds && needed[id.Profile] > j.offer.Spares[id.Profile] {
			obstacle = noSpareLeft
		}
		if obstacle != "" {
			reasons = append(reasons, isNew(name, obstacle))
		}
	}
	return reasons
}
