package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/lb/spec"
)

var redirectHTTPS = kind{
	flag:  "redirect_https",
	about: "redirect_https: plain HTTP is sent to HTTPS, before any password is asked for.",
	compile: func(d *draft, s Set) {
		if s.redirectsToHTTPS() {
			d.flag("redirect_https")
		}
	},
	lines: func(w *writer) { w.redirectHTTPS(w.has("redirect_https")) },
	apply: func(p *Passage) {
		if p.set.redirectsToHTTPS() && p.Scheme == "http" {
			p.RedirectToHTTPS("redirect_https answers 308: it is redirected to HTTPS")
		}
	},
}

var redirect = kind{
	flag:    "redirect",
	about:   "redirect: the port stays unless the scheme changes, and a port that is the scheme's own is left out.",
	compile: (*draft).redirect,
	lines:   (*writer).redirect,
	apply:   (*Passage).redirect,
}

// RedirectStatuses are the statuses that a redirect can have.
var RedirectStatuses = []int{301, 302, 303, 307, 308}

// PortSuffix returns the port of HTTPS as a URL has it: with its colon, or "" for the usual one or none.
func PortSuffix(port uint16) string {
	if port == 0 || port == 443 {
		return ""
	}
	return fmt.Sprint(":", port)
}

func (s Set) redirectsToHTTPS() bool {
	return slices.ContainsFunc(s.Layers, func(l *Layer) bool { return l.RedirectHTTPS })
}

// redirect returns the redirect with its default filled in and its host spelt as in a URL, or nil.
func (s Set) redirect() *spec.Redirect {
	given := s.answering().Redirect
	if given == nil {
		return nil
	}
	r := *given
	r.Status = cmp.Or(r.Status, 302)
	if r.Host = address.Host(r.Host); strings.Contains(r.Host, ":") {
		r.Host = "[" + r.Host + "]"
	}
	return &r
}

// unchanged is the value for a part of the URL that stays as the client had it.
const unchanged = "(same)"

func (d *draft) redirect(s Set) {
	r := s.redirect()
	if r == nil {
		return
	}
	port := unchanged
	if r.Port != 0 {
		port = strconv.Itoa(r.Port)
	}
	d.flag("redirect")
	d.put("redirect/status", strconv.Itoa(r.Status))
	d.put("redirect/scheme", cmp.Or(r.Scheme, unchanged))
	d.put("redirect/host", cmp.Or(r.Host, unchanged))
	d.put("redirect/port", port)
}

// RedirectHTTPS returns a frontend's lines that send plain HTTP to HTTPS, except for ACME's challenges.
func (f Frontend) RedirectHTTPS() []string {
	w := f.writer()
	w.comment("redirect_https: plain HTTP is sent to HTTPS, except for ACME's challenges.")
	w.redirectHTTPS("!" + w.acl("challenge", "path -m reg '"+challengePattern+"'"))
	return w.lines
}

func (w *writer) redirectHTTPS(condition string) {
	condition = w.findSecureHost(condition)
	w.request("redirect location https://%%[var(txn.lbctl_https)]%%[pathq] code 308 if %s", condition)
}

// findSecureHost leaves in txn.lbctl_https where a request that came by plain HTTP would be sent for HTTPS, and returns
// the condition for that. A client that used port 80 gets no port, since it has come through a port mapping or a proxy
// if ours is another. The name never comes from X-Forwarded-Host, which many proxies pass on as the client wrote it.
func (w *writer) findSecureHost(condition string) string {
	condition += " !{ ssl_fc } !" + w.acl("forwarded_https", "req.hdr(x-forwarded-proto) -i https")
	w.request(`set-var(txn.lbctl_https) 'req.fhdr(host),regsub(":80$",),regsub(":[0-9]+$",%s)' if %s`, w.HTTPSPort, condition)
	w.request(`set-var(txn.lbctl_https) 'req.fhdr(host),regsub(":[0-9]+$",)' if %s { req.hdr(x-forwarded-port) -m str 80 }`,
		condition)
	return condition
}

func (w *writer) redirect() {
	has := w.has("redirect")
	for _, part := range []string{"status", "scheme", "host", "port"} {
		w.load("to_"+part, w.value("redirect/"+part), has)
	}
	is := func(part, value string) string { return fmt.Sprintf("{ var(txn.lbctl_to_%s) -m str %s }", part, value) }
	changes := func(part string) string { return has + " !" + is(part, unchanged) }
	site := func(format, condition string) { w.request("set-var-fmt(txn.lbctl_site) '%s' if %s", format, condition) }
	const wasHTTP = "{ var(txn.lbctl_https) -m found }"
	const name, port = `%[var(txn.lbctl_site),regsub(":[0-9]*$",)]`, `%[var(txn.lbctl_site),regsub("^.*?(:[0-9]+)?$","\\1")]`

	w.findSecureHost(has)
	site("%[req.fhdr(host)]", has)
	site("%[var(txn.lbctl_https)]", is("scheme", "https")+" "+wasHTTP)
	site(name, is("scheme", "http")+" !"+wasHTTP)
	site("%[var(txn.lbctl_to_host)]"+port, changes("host"))
	site(name+":%[var(txn.lbctl_to_port)]", changes("port"))
	w.request("set-var(txn.lbctl_to_scheme) str(http) if %s %s", is("scheme", unchanged), wasHTTP)
	w.request("set-var(txn.lbctl_to_scheme) str(https) if %s", is("scheme", unchanged))
	site("%[var(txn.lbctl_to_scheme)]://%[var(txn.lbctl_site)]", has)
	site(`%[var(txn.lbctl_site),regsub("^(http:.*):80$|^(https:.*):443$","\\1\\2")]`, has)
	for _, status := range RedirectStatuses {
		w.request("redirect location %%[var(txn.lbctl_site)]%%[pathq] code %d if %s", status, is("status", strconv.Itoa(status)))
	}
}

// RedirectToHTTPS answers with a 308, for a reason that it is told.
func (p *Passage) RedirectToHTTPS(reason string) {
	p.redirectTo(spec.Redirect{Scheme: "https", Status: 308})
	p.tell("%s", reason)
	p.qualify("gets 308, to HTTPS")
}

func (p *Passage) redirect() {
	if r := p.set.redirect(); r != nil {
		p.redirectTo(*r)
		location, _, _ := strings.Cut(p.Response.Get("Location"), "?") // the query may have a secret
		p.tell("redirect answers %d, with %s", r.Status, location)
		p.qualify("gets %d from a redirect", r.Status)
	}
}

var authorityParts = regexp.MustCompile(`^(.*?)(:[0-9]+)?$`)

func (p *Passage) redirectTo(r spec.Redirect) {
	parts := authorityParts.FindStringSubmatch(p.Authority)
	scheme, host, port := cmp.Or(r.Scheme, p.Scheme), cmp.Or(r.Host, parts[1]), parts[2]
	switch {
	case r.Port != 0:
		port = fmt.Sprint(":", r.Port)
	case scheme == p.Scheme:
	case scheme == "https" && port != "" && port != ":80":
		port = p.HTTPSPort
	default:
		port = ""
	}
	if scheme+port == "http:80" || scheme+port == "https:443" {
		port = ""
	}
	p.Status = r.Status
	p.Response.Set("Location", scheme+"://"+host+port+p.target())
}
