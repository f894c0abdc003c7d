package docker

import (
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// A scope is what a report covers, so that one container's change does not cost in proportion to all the others.
// Containers bear on each other if they have a name, a service or a family in common, or one has the other's network.
type scope struct {
	isWhole                        bool
	containers, services, families set.Set[string]
}

func (s *scope) hasContainer(name string) bool { return s.isWhole || s.containers.Has(name) }
func (s *scope) hasService(name string) bool   { return s.isWhole || s.services.Has(name) }

// hasNote goes by the container that a note is about, or else by its service.
func (s *scope) hasNote(n lb.Note) bool {
	return n.ID != "" && s.hasContainer(n.ID) || n.ID == "" && s.hasService(n.Service)
}

// take adds a container, as it is now.
func (s *scope) take(c *tracked) {
	s.containers.Add(c.name)
	for _, service := range slices.Concat(c.declared, c.services) {
		s.services.Add(service.Name)
	}
	if c.seen != nil {
		s.families.Add(c.family())
	}
}

// bearsOn reports whether a container has anything in common with the scope.
func (s *scope) bearsOn(c *tracked) bool {
	isTaken := func(service lb.Service) bool { return s.services.Has(service.Name) }
	return s.containers.Has(c.name) ||
		c.lender != nil && s.containers.Has(c.lender.name) ||
		c.seen != nil && s.families.Has(c.family()) ||
		slices.ContainsFunc(c.declared, isTaken) ||
		slices.ContainsFunc(c.services, isTaken)
}

// close takes each container that the scope bears on, until there are no more, and returns those.
func (s *scope) close(all map[string]*tracked) (taken []*tracked) {
	rest := slices.Collect(maps.Values(all))
	if s.isWhole {
		return rest
	}
	for grew := true; grew; {
		before := len(taken)
		rest = slices.DeleteFunc(rest, func(c *tracked) bool {
			if !s.bearsOn(c) {
				return false
			}
			s.take(c)
			taken = append(taken, c)
			return true
		})
		grew = len(taken) > before
	}
	return taken
}
