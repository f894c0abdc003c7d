package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/lb/spec"
)

// corsHeaders comes before the rules that refuse, so that a page can read a refusal too.
var corsHeaders = kind{
	flag:    "cors",
	about:   "cors: a page from one of the route's origins may read the answer, whatever the service says.",
	compile: (*draft).cors,
	lines:   (*writer).corsHeaders,
	apply:   (*Passage).corsHeaders,
}

var corsPreflight = kind{
	flag:  "cors",
	about: "cors: HAProxy answers a browser's preflight.",
	lines: func(w *writer) { w.request("return status 204 if %s %s", w.has("cors"), isPreflight) },
	apply: func(p *Passage) {
		if c := p.set.cors(); c != nil && p.isPreflight() {
			p.Status = 204
			p.tell("cors answers 204, and allows the origins %s", strings.Join(c.Origins, ", "))
			p.qualify("gets 204, as a preflight")
		}
	},
}

const isPreflight = "{ method OPTIONS } { req.fhdr(origin) -m found } { req.fhdr(access-control-request-method) -m found }"

func (r Request) isPreflight() bool {
	return r.Method == "OPTIONS" && len(r.Header["Origin"]) > 0 && len(r.Header["Access-Control-Request-Method"]) > 0
}

// maxOriginLabels is the most that two stars stand for in an origin. Each number costs a look-up.
const maxOriginLabels = 4

// A corsHeader is one that a page is told, after "access-control-".
type corsHeader struct {
	name string
	// asked is the header of a preflight that it answers, if it is only for those.
	asked string
}

var corsTold = []corsHeader{
	{name: "allow-credentials"},
	{name: "expose-headers"},
	{name: "allow-methods", asked: "access-control-request-method"},
	{name: "allow-headers", asked: "access-control-request-headers"},
	{name: "max-age", asked: "origin"},
}

// repeat is the value of a header that is to repeat what was asked for, or to expose each header that the response has.
// Browsers take a star for a name if there are credentials.
const repeat = "(each)"

func (s Set) cors() *spec.CORS { return s.last(func(l *Layer) bool { return l.CORS != nil }).CORS }

// corsValues returns the value of each of corsTold, or "".
func corsValues(c *spec.CORS) map[string]string {
	list := func(names []string, star string) string {
		if slices.Contains(names, "*") {
			return star
		}
		return strings.Join(names, ",")
	}
	values := map[string]string{
		"expose-headers": list(c.ExposeHeaders, "*"),
		"allow-methods":  list(strings.Fields(strings.ToUpper(strings.Join(c.Methods, " "))), repeat),
		"allow-headers":  list(c.Headers, repeat),
	}
	if c.Credentials {
		values["allow-credentials"] = "true"
		values["expose-headers"] = list(c.ExposeHeaders, repeat)
	}
	if c.MaxAge > 0 {
		values["max-age"] = fmt.Sprint(int64(c.MaxAge / time.Second))
	}
	return values
}

// originsOf returns what each origin is told as its name: a star, or else its own.
func originsOf(c *spec.CORS) map[string]string {
	origins := map[string]string{}
	for _, text := range c.Origins {
		switch origin, _ := address.Origin(text); origin {
		case "*":
			origins["*"] = "*"
		case "**": // it is told its own name, as browsers require with credentials
			origins["*"] = repeat
		default:
			origins[origin] = repeat
		}
	}
	return origins
}

// cors keeps a policy under its ID, with "ID/HEADER" for each value and "ID/from/ORIGIN" for each origin.
func (d *draft) cors(s Set) {
	c := s.cors()
	if c == nil {
		return
	}
	id := Digest(fmt.Sprintf("cors %#v", *c))
	d.flag("cors")
	d.refer("cors", Part{ID: id, Entries: func() map[Entry]string {
		entries := map[Entry]string{}
		for origin, told := range originsOf(c) {
			entries[Entry{Map: ValueMap, Key: id + "/from/" + origin}] = told
		}
		for name, value := range corsValues(c) {
			if value != "" {
				entries[Entry{Map: ValueMap, Key: id + "/" + name}] = value
			}
		}
		return entries
	}})
}

// corsHeaders copies the values into variables, since an entry may be gone by the time of the response.
func (w *writer) corsHeaders() {
	has := w.has("cors")
	policy := func(key string) string {
		return fmt.Sprintf("var(txn.lbctl_cors),concat(%s),map(%s)", key, w.path(ValueMap))
	}
	w.load("cors", w.value("cors"), has)
	w.response("del-header access-control- -m beg if %s", has)
	w.response("add-header vary Origin if %s", has)

	// The closest origin wins.
	hasOrigin := has + " " + w.acl("has_origin", "req.fhdr(origin) -m found")
	spellings := []string{`regsub(".+",*)`}
	for labels := maxOriginLabels; labels > 0; labels-- {
		spellings = append(spellings, fmt.Sprintf(`regsub("://([^.]+[.]){%d}",://**.),lower`, labels))
	}
	for _, spelling := range append(spellings, `regsub("://[^.]+[.]",://*.),lower`, "lower") {
		w.request("set-var(txn.lbctl_origin) 'req.fhdr(origin),%s' if %s", spelling, hasOrigin)
		w.request("set-var(%s) '%s' if %s", corsVariable("allow-origin"), policy("/from/,txn.lbctl_origin"), hasOrigin)
	}
	isAllowed := w.acl("origin_allowed", "var("+corsVariable("allow-origin")+") -m found")

	for _, h := range append([]corsHeader{{name: "allow-origin"}}, corsTold...) {
		variable := corsVariable(h.name)
		repeats := fmt.Sprintf("{ var(%s) -m str %s }", variable, repeat)
		switch {
		case h.name == "allow-origin":
			w.request("set-var(%s) req.fhdr(origin) if %s", variable, repeats)
		case h.asked == "":
			w.request("set-var(%s) '%s' if %s", variable, policy("/"+h.name), isAllowed)
		default:
			w.request("set-var(%s) '%s' if %s %s", variable, policy("/"+h.name), isAllowed, isPreflight)
		}
		switch h.name {
		case "allow-methods", "allow-headers":
			w.request("set-var-fmt(%s) %%[req.fhdr(%s)] if %s", variable, h.asked, repeats)
		case "expose-headers":
			w.response("set-var(%s) res.hdr_names if %s", variable, repeats)
		}
		w.response("set-header access-control-%s %%[var(%s)] if { var(%[2]s) -m len gt 0 }", h.name, variable)
	}
}

func corsVariable(header string) string { return "txn.lbctl_" + strings.ReplaceAll(header, "-", "_") }

func (p *Passage) corsHeaders() {
	c := p.set.cors()
	if c == nil {
		return
	}
	p.Response.Add("Vary", "Origin")
	origin := p.Header.Get("Origin")
	told := ""
	for allowed, value := range originsOf(c) {
		if origin != "" && fitsOrigin(allowed, origin) && told != repeat {
			told = value
		}
	}
	if told == "" {
		return
	}
	p.Response.Set("Access-Control-Allow-Origin", strings.Replace(told, repeat, origin, 1))
	values := corsValues(c)
	for _, h := range corsTold {
		value := values[h.name]
		if value == repeat {
			value = p.Header.Get(h.asked)
		}
		if value != "" && (h.asked == "" || p.isPreflight()) {
			p.Response.Set("Access-Control-"+h.name, value)
		}
	}
}

func fitsOrigin(allowed, origin string) bool {
	stars := strings.NewReplacer(`\*\*\.`, fmt.Sprintf(`([^.]+\.){1,%d}`, maxOriginLabels), `\*\.`, `[^.]+\.`)
	fits, _ := regexp.MatchString("(?i)^"+stars.Replace(regexp.QuoteMeta(allowed))+"$", origin)
	return fits || allowed == "*"
}
