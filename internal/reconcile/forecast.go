package reconcile

import (
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// Forecast takes an update that has everything, and the one that follows it. It returns why
// the second would need a reload, and a plan for the sections of the config that it bears on.
func Forecast(all, next Update, base *worker.BaseConfig, v Vacancies) (reasons []string, plan render.Plan, err error) {
	have, want := beforeAndAfter(all, next, base)
	concerned := concernedBackends(have, want)
	plan, err = render.Diff(have.part(concerned.Has), want.part(concerned.Has))
	if err != nil {
		return nil, plan, err
	}
	stays := func(name string) bool {
		return concerned.Has(name) && have.backends[name] != nil && want.backends[name] != nil
	}
	changed, err := render.Diff(have.part(stays), want.part(stays))

	j := reloadPolicy{running: have, want: want, offer: v.Offer, mentioned: snippetWords(have, want)}
	return slices.Concat(changed.Reload, j.comingAndGoing(v.Taken), j.lacking(v.Shapes)), plan, err
}

// beforeAndAfter returns the wanted model as each of the two updates leaves it.
func beforeAndAfter(all, next Update, base *worker.BaseConfig) (before, after model) {
	before, book := all.model(base)
	if next.Frame != nil {
		after, _ = next.model(base)
		return before, after
	}
	after = before.clone()
	if next.Certificates != nil {
		(&framer{certificates: *next.Certificates}).setCertificates(&after)
	}
	book.enter(next, after, func(route.ID) {}, func(rules.Entry) {})
	maps.Copy(after.backends, next.Backends)
	maps.DeleteFunc(after.backends, func(_ string, b *render.Backend) bool { return b == nil })
	return before, after
}

// concernedBackends returns those whose text may differ between two models. Of the rest it has
// one of each kind, so that the lines which they need in other sections are on both sides.
func concernedBackends(a, b model) (names set.Set[string]) {
	for _, pair := range [][2]model{{a, b}, {b, a}} {
		one, other := pair[0], pair[1]
		for name, backend := range one.backends {
			if backend != other.backends[name] || !slices.Equal(one.shapes[name], other.shapes[name]) {
				names.Add(name)
			}
		}
		for id, value := range one.routes {
			if value == other.routes[id] {
				continue
			}
			for _, name := range rules.BackendsOf(value) { // its comment names the route
				names.Add(name)
			}
		}
	}

	type kind struct {
		shape string
		tls   render.ServerTLS
	}
	var kinds set.Set[kind]
	for _, name := range a.backendNames() {
		pool := a.backends[name].Pool
		k := kind{shape: strings.Join(a.shapes[name], " ")}
		if pool.ServerTLS != nil {
			k.tls = *pool.ServerTLS
		}
		if !names.Has(name) && kinds.Add(k) {
			names.Add(name)
		}
	}
	return names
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
