package reconcile

import (
	"cmp"
	"maps"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// Vacancies is what the running HAProxy could take with no reload. It never changes.
type Vacancies struct {
	worker.Offer
	// Taken counts the spares of each profile that are in use.
	Taken map[string]int
	// Shapes and Homes are as in [worker.Inventory].
	Shapes map[string][]string
	Homes  map[string]string
	// Mentioned holds the words of all snippets. A service with such a name comes and goes only by a reload.
	Mentioned set.Set[string]
}

func vacanciesOf(inv worker.Inventory) Vacancies {
	v := Vacancies{Offer: inv.Offer, Taken: map[string]int{}, Shapes: maps.Clone(inv.Shapes), Homes: maps.Clone(inv.Homes)}
	for _, spare := range inv.Homes {
		v.Taken[worker.ProfileOf(spare)]++
	}
	return v
}

const noSpareLeft = "no spare backend with its settings is left"

// A reloadPolicy says why a backend cannot come or go with no reload.
type reloadPolicy struct {
	running, want model
	offer         worker.Offer
	// mentioned holds the words of all snippets.
	mentioned set.Set[string]
}

// obstacle returns what holds for both, or "".
func (j reloadPolicy) obstacle(name string) string {
	if j.mentioned.Has(name) {
		return "a snippet names it"
	}
	return cmp.Or(j.running.profileObstacle(), j.want.profileObstacle())
}

// arrival returns the identity of a new backend, and what keeps it out, or "". It does not count the spares.
func (j reloadPolicy) arrival(b *render.Backend) (id worker.Identity, obstacle string) {
	if obstacle = j.obstacle(b.Name); obstacle != "" {
		return id, obstacle
	}
	if obstacle = cmp.Or(j.running.spareObstacle(), j.want.spareObstacle()); obstacle != "" && !j.offer.Adds {
		return id, obstacle
	}
	shape := rules.Shape(j.want.shapes[b.Name])
	id = render.Identify(j.running.global, *b, shape)
	_, offered := j.offer.Spares[id.Profile]
	switch {
	case b.Pool.Snippet != "":
		return id, "it has a snippet"
	case b.Pool.Compress || shape.Has(rules.FlagMaxBody):
		return id, "it has compress or max_body"
	case !offered && len(shape) > 0:
		return id, "HAProxy has loaded no other with its settings and kinds of rule"
	case !offered:
		return id, "HAProxy has loaded no other with its settings"
	default:
		return id, ""
	}
}

func isNew(name, obstacle string) string { return "backend " + name + " is new, and " + obstacle }
func wasRemoved(name, obstacle string) string {
	return "backend " + name + " was removed, and " + obstacle
}
