// Package route decides which service has each host and path, in what order
// routes are matched, and which rules apply. It is pure.
//
// HAProxy's maps and the answers of "lbctl why URL" both come from
// a [Compiler], so they cannot disagree.
package route

import (
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// ID names what a route claims. Unless it is special, that is one entry of a listener's map. Its JSON is part of the state file.
type ID struct {
	Listener string `json:"listener"`
	// Key is a [Match.Key].
	Key string `json:"key"`
}

// IsSpecial reports whether its [Match] is.
func (id ID) IsSpecial() bool { return strings.Contains(id.Key, " ") }

// Entry returns the one that its requests fall under.
func (id ID) Entry() ID {
	id.Key, _, _ = strings.Cut(id.Key, " ")
	return id
}

// Host returns the host of its entry.
func (id ID) Host() string {
	host, _ := rules.SiteOf(id.Key)
	return host
}

// Site returns the ID of the root of its host.
func (id ID) Site() ID { return ID{Listener: id.Listener, Key: id.Host() + "/"} }

// IsOfSite reports whether it names a pattern or an entry of the guard's, which belong to a whole site. See [Compiler.Site].
func (id ID) IsOfSite() bool {
	_, isGuard := rules.SiteOf(id.Key)
	return isGuard || rules.IsPattern(id.Key)
}

// IsWide reports whether its host stands for more than one name.
func (id ID) IsWide() bool { return id.Key[0] == '/' || id.Key[0] == '*' }

// path returns the rest of its entry's key, after the host.
func (id ID) path() string { return id.Entry().Key[len(id.Host()):] }

// Wider returns the entries that would take the requests of this one, if it were not there.
func (id ID) Wider() (wider []ID) {
	host, path, _ := strings.Cut(id.Key, "/")
	hosts := rules.HostsFor(host)
	for end, c := range "/" + path {
		for _, host := range hosts {
			if key := host + "/" + path[:end]; c == '/' && key != id.Key {
				wider = append(wider, ID{Listener: id.Listener, Key: key})
			}
		}
	}
	return wider
}

// Route is a service's wish for some requests.
type Route struct {
	// Listener is empty for every HTTP listener.
	Listener string
	Match    Match
	// Split, if set, shares the requests between services.
	Split []spec.Share
	Rules spec.Rules
	// Sets are those that its rules use, and ListenerSets those of the listener on which it is a claim.
	Sets, ListenerSets RuleSets
	ResponseTimeout    time.Duration
}

// Blocks reports whether a route keeps some of its host's requests from the endpoints, by answering them with an error.
func (r Route) Blocks() bool {
	isWholeHost := r.Match.IsPlain() && r.Match.trimmedPath() == ""
	respond := r.Sets.Under(r.Rules).Respond
	return respond != nil && respond.Status >= 400 && !isWholeHost
}

// Service is what routing must know of one.
type Service struct {
	Name  string
	Mode  render.Mode
	Rules spec.Rules
	// Sets are those that its rules use.
	Sets RuleSets
	// Maintenance is nil unless it is in maintenance.
	Maintenance *spec.Maintenance
}

// Placement is a map entry, and the routes of one service that want it.
type Placement struct {
	ID
	// Routes are indexes into the list that was placed. Where their rules disagree, the earlier wins.
	Routes []int
}

// Place returns the entries that a service's routes want, in the order in which they first come up.
// The first route that names its listener wins over the others, which keep their order.
func Place(routes []Route, listeners Listeners, mode render.Mode) []Placement {
	var placements []Placement
	places := map[ID]int{}
	for i, r := range routes {
		for _, l := range listeners.For(r.Listener) {
			if l.Admits(r.Match, mode) != nil {
				continue
			}
			id := ID{Listener: l.Name, Key: r.Match.Key()}
			if _, known := places[id]; !known {
				places[id] = len(placements)
				placements = append(placements, Placement{ID: id})
			}
			p := &placements[places[id]]
			if len(p.Routes) > 0 && routes[p.Routes[0]].Listener == "" && r.Listener != "" {
				p.Routes = slices.Insert(p.Routes, 0, i)
			} else {
				p.Routes = append(p.Routes, i)
			}
		}
	}
	return placements
}
