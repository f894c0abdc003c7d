package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// An idle spare costs up to 11 KiB. A plain service is what most new ones are, so each of the [worker.Runtime.Kinds] gets
// the most spares. Any other profile gets as many as it has backends, within these bounds.
const (
	mostSpares  = 50
	leastSpares = 2
	maxProfiles = 1000
)

// Identify returns the identity of a valid backend with a shape. It is for lbctl's own loop.
func Identify(g Global, b Backend, shape []string) worker.Identity {
	var s section
	s.pool(g, b.Name, b.Pool)
	return worker.Identity{Fingerprint: fingerprint(g, b.Pool, s.text.String()), Profile: profileID(settingsID(g, b.Pool), shape)}
}

func fingerprint(g Global, p Pool, settings string) string {
	return worker.Digest(defaultsOf(g, p) + p.Replay + settings + p.Snippet + serverTemplate(p))
}

// settingsID is the same for the pools that can share a profile, and is empty for one that can have none.
// HAProxy would refuse or ignore a filter there.
func settingsID(g Global, p Pool) string {
	hasRoutePages := slices.ContainsFunc(p.ErrorPages, func(pages Pages) bool { return pages.Tag != "" })
	if p.Snippet+p.Defaults != "" || p.Compress || len(p.ServerTLS.files()) > 0 || hasRoutePages {
		return ""
	}
	var s section
	s.profileSettings(g, p)
	return worker.Digest(fmt.Sprint(p.reuses(g), p.Replay == "all", s.text.String()))
}

func profileID(settings string, shape rules.Shape) string {
	switch {
	case settings == "" || shape.Has(rules.FlagMaxBody):
		return ""
	case len(shape) == 0:
		return settings
	default:
		return worker.Digest(settings + strings.Join(shape, " "))
	}
}

// profileSettings writes the settings of a pool, less the ones that are a service's own.
func (s *section) profileSettings(g Global, p Pool) {
	if p.Cookie != nil {
		p.Cookie = new(*p.Cookie)
		p.Cookie.Key = "unset"
	}
	s.settings(g, "", p)
}

// A profile is the settings and the shape from which a backend can be made at run time.
type profile struct {
	id    string
	pool  Pool
	shape rules.Shape
	// kinds counts the plain services that have it, of those that every config is ready for, and users the backends.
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
	count := func(settings string, pool Pool, shape rules.Shape, kinds, users int) {
		id := profileID(settings, shape)
		p := byID[id]
		byID[id] = profile{id: id, pool: pool, shape: shape, kinds: p.kinds + kinds, users: p.users + users}
	}
	for _, pool := range l.Kinds {
		count(settingsID(l.global, pool), pool, nil, 1, 0)
	}
	for _, b := range backends {
		count(b.settingsID, b.Pool, l.Shapes[b.Name], 0, 1)
	}
	delete(byID, "")
	list := slices.SortedFunc(maps.Values(byID), func(a, b profile) int {
		return cmp.Or(b.kinds-a.kinds, b.users-a.users, cmp.Compare(a.id, b.id))
	})
	list = list[:min(len(list), maxProfiles)]
	for i, p := range list {
		if l.Spares {
			list[i].spares = max(mostSpares*p.kinds, min(max(p.users, leastSpares), mostSpares))
		}
	}
	return list
}

// profiles writes the last part of a config, which is for the services that are yet to come.
func (s *section) profiles(l *layout, profiles []profile) {
	if len(profiles) == 0 {
		return
	}
	spares := 0
	for _, p := range profiles {
		spares += p.spares
	}
	s.header(fmt.Sprintf("%s %d profiles and, before HAProxy 3.4, %d spare backends let services come with no reload.",
		worker.ProfilesMark, len(profiles), spares))
	for _, p := range profiles {
		s.profile(l, p)
	}
}

// profile spells out all of a backend's defaults, since a section with rules cannot be the parent of another.
func (s *section) profile(l *layout, p profile) {
	name := worker.ProfileName(p.id)
	s.defaults(l.global, name)
	s.profileSettings(l.global, p.pool)
	s.firstLines(l, p.pool)
	s.lines(l.ruleLines(p.pool, p.shape)...)
	if p.spares == 0 {
		return
	}
	s.line(".if version_before(3.4)")
	for n := 1; n <= p.spares; n++ {
		s.text.WriteString("backend " + worker.SpareName(p.id, n) + " from " + name + "\n")
	}
	s.line(".endif")
}
