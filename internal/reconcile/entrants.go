package reconcile

import (
	"slices"

	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/render"
)

// An entrant is a server at an address that its backend does not serve yet. It may have come with
// restrictions of its own, as a container does, so it waits for as long as the rules of its service do.

func isEntrant(present []render.Server) func(render.Server) bool {
	return func(s render.Server) bool {
		old, known := carry.Find(present, s.Name)
		return s.Admin != render.Maint && (!known || old.Admin == render.Maint || old.Address != s.Address)
	}
}

func hasEntrants(present, wanted []render.Server) bool {
	return slices.ContainsFunc(wanted, isEntrant(present))
}

// withoutEntrants returns the wanted servers, with the entrants out of rotation.
// If the entrants are to replace all that serve, those serve on until they can.
func withoutEntrants(present, wanted []render.Server) []render.Server {
	servers := slices.Clone(wanted)
	for i, s := range servers {
		if isEntrant(present)(s) {
			servers[i].Admin = render.Maint
		}
	}
	if !slices.ContainsFunc(servers, func(s render.Server) bool { return s.Admin == render.Ready }) {
		return present
	}
	return servers
}
