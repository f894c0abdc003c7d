package render

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/lbctl/lbctl/internal/worker"
)

// An idle spare costs up to 11 KiB, and a profile about 50 lines of config. So the profiles
// that most backends have get many spares, more get a few, and the rest are left out.
const (
	manySpares     = 50
	fewSpares      = 5
	commonProfiles = 20
	maxProfiles    = 100
)

// Identify returns the identity of a valid backend. It is for package lb.
func Identify(g Global, b Backend) worker.Identity {
	var head section
	head.pool(g, b.Name, b.Pool, b.Pool.ruleStyle(true))
	return identify(g, b.Pool, head.text.String())
}

func identify(g Global, p Pool, head string) worker.Identity {
	return worker.Identity{Fingerprint: worker.Digest(head + serverTemplate(p)), Profile: profileID(g, p)}
}

func profileID(g Global, p Pool) string {
	if p.Snippet != "" || p.hasFilters() || len(p.ServerTLS.files()) > 0 || p.ruleStyle(true) == ownCopy {
		return ""
	}
	var s section
	s.profileSettings(g, p)
	return worker.Digest(p.ruleStyle(true).defaults(p.Mode) + s.text.String())
}

// profileSettings writes the settings of a pool, less the ones that are a service's own.
func (s *section) profileSettings(g Global, p Pool) {
	if p.Cookie != nil {
		p.Cookie = &Cookie{Name: p.Cookie.Name, Key: "unset"}
	}
	s.settings(g, "", p, p.ruleStyle(true))
}

type profile struct {
	id   string
	pool Pool
	// kinds and users count the kinds and the backends that have it.
	kinds, users int
	spares       int
}

func (p profile) offer() string { return strconv.Itoa(p.spares) }

// profiles returns the profiles to write, the most used first.
func (l *layout) profiles(backends []*rendered) []profile {
	if !l.Profiles {
		return nil
	}
	byID := map[string]profile{}
	count := func(id string, pool Pool, kinds, users int) {
		p := byID[id]
		byID[id] = profile{id: id, pool: pool, kinds: p.kinds + kinds, users: p.users + users}
	}
	for _, pool := range l.Kinds {
		count(profileID(l.global, pool), pool, 1, 0)
	}
	for _, b := range backends {
		count(b.Profile, b.Pool, 0, 1)
	}
	delete(byID, "")

	list := slices.SortedFunc(maps.Values(byID), func(a, b profile) int {
		return cmp.Or(b.kinds-a.kinds, b.users-a.users, cmp.Compare(a.id, b.id))
	})
	list = list[:min(len(list), maxProfiles)]
	for i, p := range list {
		switch {
		case !l.Spares:
		case i < commonProfiles:
			list[i].spares = manySpares * max(p.kinds, 1)
		default:
			list[i].spares = fewSpares
		}
	}
	return list
}

// profile spells out all of a backend's defaults, since a section with rules cannot be the parent of another.
func (s *section) profile(l *layout, p profile) {
	name := worker.ProfileName(p.id)
	s.defaults(l.global, name)
	s.profileSettings(l.global, p.pool)
	s.ruleLines(l, p.pool.Mode, p.pool.ruleStyle(true))
	if p.spares == 0 {
		return
	}
	s.line(".if version_before(3.4)")
	for n := 1; n <= p.spares; n++ {
		s.text.WriteString("backend " + worker.SpareName(p.id, n) + " from " + name + "\n")
	}
	s.line(".endif")
}
