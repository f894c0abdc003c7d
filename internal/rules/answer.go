package rules

import (
	"cmp"
	"fmt"
	"net/url"

	"github.com/lbctl/lbctl/lb/spec"
)

// respond needs Lua: a line of config has one status and content type, and before 3.2 it escapes a body's line breaks.
var respond = kind{
	flag:  "respond",
	about: "respond: HAProxy answers in the service's place.",
	lua:   true,
	compile: func(d *draft, s Set) {
		if a := s.answer(); a != nil {
			d.flag("respond")
			d.put("respond", fmt.Sprintf("%d,%s,%s", a.Status, url.QueryEscape(a.ContentType), escape(a.Body)))
		}
	},
	lines: func(w *writer) {
		has := w.has("respond")
		w.load("answer", w.value("respond"), has)
		w.script("http-request use-service lua.lbctl_answer if " + has)
		w.request("deny deny_status 503 if %s", has)
	},
	apply: func(p *Passage) {
		a := p.set.answer()
		if a == nil {
			return
		}
		p.Status, p.Body = a.Status, a.Body
		if a.ContentType != "" {
			p.Response.Set("Content-Type", a.ContentType)
		}
		p.tell("respond answers %d, with %d bytes", a.Status, len(a.Body))
		p.qualify("gets %d from a fixed answer", a.Status)
	},
}

// answering returns the latest layer that has a redirect or a fixed answer.
func (s Set) answering() Layer { return s.last(func(l *Layer) bool { return l.Answers() }) }

// answer returns the fixed answer with its defaults filled in, or nil.
func (s Set) answer() *spec.Respond {
	given := s.answering().Respond
	if given == nil {
		return nil
	}
	a := *given
	a.Status = cmp.Or(a.Status, 200)
	if a.Body != "" {
		a.ContentType = cmp.Or(a.ContentType, "text/plain; charset=utf-8")
	}
	return &a
}
