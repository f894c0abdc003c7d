package rules

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/lbctl/lbctl/lb/spec"
)

// maintenance answers 503 in a service's place. Without a page or without Lua, it is the service's page for 503.
var maintenance = kind{
	flag:    "maintenance",
	about:   "maintenance: all but the listed clients get a 503.",
	tcp:     true,
	compile: (*draft).maintenance,
	lines: func(w *writer) {
		has := w.has("maintenance")
		w.findSource()
		applies := has + " !" + w.passesList("maintenance/except")
		if !w.TCP {
			w.request("set-var(txn.lbctl_page) '%s' if %s", w.value("maintenance/page"), applies)
			w.line(`.if "${%s-0}"`, ScriptLoaded)
			w.request("use-service lua.lbctl_page if { var(txn.lbctl_page) -m found }")
			w.line(".endif")
		}
		w.request("%s if %s", w.refuse(503), applies)
	},
	apply: func(p *Passage) {
		m, service := p.set.Maintenance, p.set.Closed
		switch {
		case m == nil:
		case excepted(m) != nil && excepted(m).Has(p.Client) && !p.Client.IsUnspecified():
			p.tell("%s is in maintenance, but not for %s", service, p.Client)
		default:
			p.refuse(503, "lbctl maintenance "+service+" off", "%s is in maintenance, so the answer is 503", service)
		}
	},
}

// excepted returns the clients that still reach the service, or nil.
func excepted(m *spec.Maintenance) *Ranges {
	except, _ := spec.ParseRanges(m.Except)
	return NewRanges(except)
}

// pageChunk keeps each entry, when it is escaped, within one command to HAProxy.
const pageChunk = 4000

// firstPageChunk ends the key of a page's first entry.
const firstPageChunk = "/page/1"

// maintenance has the page as "ID/page/1", "ID/page/2" and so on.
func (d *draft) maintenance(s Set) {
	m := s.Maintenance
	if m == nil {
		return
	}
	d.flag("maintenance")
	if except := excepted(m); except != nil {
		d.refer("maintenance/except", except.part(passes))
	}
	if m.Page == "" {
		return
	}
	id := Digest("page " + m.Page)
	d.refer("maintenance/page", Part{ID: id, Entries: func() map[Entry]string {
		entries := map[Entry]string{}
		for chunk := range slices.Chunk([]byte(m.Page), pageChunk) {
			entries[Entry{Map: ValueMap, Key: fmt.Sprint(id, "/page/", len(entries)+1)}] = url.QueryEscape(string(chunk))
		}
		return entries
	}})
}
