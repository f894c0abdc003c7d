package route

import (
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/rules"
)

// Decision is where a request goes.
type Decision struct {
	Claim
	// Services has the services that share the route, and Rules has all that is done to the request on its way to the first.
	Services []string
	Rules    rules.Set
	// Guard has the restrictions of another route that a server could take the request for.
	Guard rules.Guard
}

// Find looks a request up as HAProxy does: by its host, then by wildcards, then by any host.
func (c Compiler) Find(listener, name string, request rules.Request) (Decision, bool) {
	hosts := rules.HostsFor(strings.TrimRight(address.Host(name), "."))
	routed := request
	routed.Path = address.Path(request.Path)
	for _, name := range hosts {
		h := c.host(ID{Listener: listener, Key: name + "/"})
		o, found := h.find(routed)
		if !found {
			continue
		}
		d := Decision{Claim: o.Claim}
		for _, share := range c.table.shares(o.Claim) {
			d.Services = append(d.Services, share.Service)
		}
		d.Rules = c.rulesFor(o, d.Services[0], h.guard)
		d.Guard = c.guard(listener, hosts, request, d.Rules)
		return d, true
	}
	return Decision{}, false
}

// guard reads the path that was sent, and then any that the route's own rules make of it.
func (c Compiler) guard(listener string, hosts []string, request rules.Request, own rules.Set) rules.Guard {
	isOdd := rules.IsSuspect(request.Path) || request.Method == "HEAD"
	if request.Method == "HEAD" {
		request.Method = "GET"
	}
	sent := c.read(listener, hosts, request, isOdd)
	if sent.face == own.Face && !sent.Unreadable {
		sent = reading{}
	}
	if own.Owner == "" || sent.Unreadable {
		return sent.Guard
	}

	request.Path = own.NewPath(request.Path)
	switch made := c.read(listener, hosts, request, true); {
	case made.Unreadable:
		return made.Guard
	case made.face == "" || made.face == own.Face:
		return sent.Guard
	case made.service != own.Owner && !rules.HasDots(request.Path), rules.IsAround(made.face) && !rules.IsOdd(request.Path):
		return sent.Guard
	case sent.face != "" && sent.face != made.face:
		return rules.Guard{Unreadable: true}
	default:
		return made.Guard
	}
}

// A reading is the restricted route that a path could be taken for, or is zero.
type reading struct {
	rules.Guard
	face, service string
}

func (c Compiler) read(listener string, hosts []string, request rules.Request, isOdd bool) reading {
	request, isReadable := request.AsRead()
	for _, name := range hosts {
		g := c.host(ID{Listener: listener, Key: name + "/"}).guard
		o, found := g.find(request)
		switch {
		case g.whole != nil:
			o = *g.whole
		case !isReadable && g.isRestricted:
			return reading{Guard: rules.Guard{Unreadable: true}}
		case !isReadable || !found:
			continue
		}
		face, _ := g.compileFace(o)
		if face == rules.Open || !isOdd && !g.hasOddPaths {
			break
		}
		restrictions, _ := g.face(o)
		return reading{Guard: rules.Guard{Route: o.Route.Match.String(), Set: restrictions}, face: face, service: o.Service}
	}
	return reading{}
}
