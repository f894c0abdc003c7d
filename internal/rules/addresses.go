package rules

import (
	"fmt"

	"github.com/lbctl/lbctl/lb/spec"
)

// UnknownClient is the address of a client that a trusted proxy has not named in a form that can be read.
// It may be anyone, so it passes no list.
const UnknownClient = "0.0.0.0"

const addressCure = "connect from another address, or change the list"

var allowList = kind{
	flag:  "allow",
	about: "allow: a client that is not on the route's list is refused.",
	tcp:   true,
	compile: func(d *draft, s Set) {
		if list := s.allowed(); list != nil {
			d.flag("allow")
			d.refer("allow", list.part(passes))
		}
	},
	lines: func(w *writer) { w.refuseByList("allow") },
	apply: func(p *Passage) {
		switch list := p.set.allowed(); {
		case list == nil:
		case list.IsEmpty():
			p.refuse(403, "mend the route's rules: see lbctl status", "it is closed to every client, so the answer is 403")
		case p.Client.IsValid() && (!list.Has(p.Client) || p.Client.IsUnspecified()):
			p.refuse(403, addressCure, "allow answers 403: %s is not in %s", p.Client, list)
		default:
			p.tell("allow: it is only for clients in %s", list)
			p.doubtClient()
		}
	},
}

var denyList = kind{
	flag:  "deny",
	about: "deny: a client that is on the route's list is refused.",
	tcp:   true,
	compile: func(d *draft, s Set) {
		if list := s.denied(); list != nil {
			d.flag("deny")
			d.refer("deny", list.part(fails))
		}
	},
	lines: func(w *writer) { w.refuseByList("deny") },
	apply: func(p *Passage) {
		switch list := p.set.denied(); {
		case list == nil:
		case p.Client.IsValid() && (list.Has(p.Client) || p.Client.IsUnspecified()):
			p.refuse(403, addressCure, "deny answers 403: %s is in %s", p.Client, list)
		default:
			p.tell("deny: it is not for clients in %s", list)
			p.doubtClient()
		}
	},
}

// DoubtfulClient is the outcome of a list of addresses for a request that does not say where it is from.
const DoubtfulClient = "gets 403 from some addresses"

func (p *Passage) doubtClient() {
	if !p.Client.IsValid() {
		p.qualify(DoubtfulClient)
	}
}

// allowed returns the clients that every layer allows, or nil for all.
func (s Set) allowed() (list *Ranges) {
	for _, layer := range s.Layers {
		layer.parseLists()
		list = list.Intersect(layer.allow)
	}
	return list
}

// allowListsAlone returns a set with none of its other rules.
func (s Set) allowListsAlone() (alone Set) {
	for _, layer := range s.Layers {
		alone.Layers = append(alone.Layers, &Layer{Rules: spec.Rules{Allow: layer.Allow}})
	}
	return alone
}

// denied returns the clients that any layer denies, or nil for none.
func (s Set) denied() (list *Ranges) {
	for _, layer := range s.Layers {
		layer.parseLists()
		list = list.Union(layer.deny)
	}
	return list
}

func (l *Layer) parseLists() {
	if l.allow != nil || l.deny != nil || l.Allow == nil && l.Deny == nil {
		return
	}
	allow, allowErr := spec.ParseRanges(l.Allow)
	deny, denyErr := spec.ParseRanges(l.Deny)
	if allowErr != nil || denyErr != nil || l.HasEmptyAllow() { // only a stored row can be so, as one from a later lbctl
		allow, _ = spec.ParseRanges(spec.Nobody())
	}
	l.allow, l.deny = NewRanges(allow), NewRanges(deny)
}

func (w *writer) refuseByList(flag string) {
	has := w.has(flag)
	w.findSource()
	w.request("%s if %s !%s", w.either("deny", "reject"), has, w.passesList(flag))
}

// passesList holds for a client that the list among the route's values lets pass. It is false if an entry is missing.
func (w *writer) passesList(name string) string {
	return fmt.Sprintf("{ '%s,concat(/,txn.lbctl_source),map_beg(%s)' -m beg %s }", w.value(name), w.path(RangeMap), passes)
}
