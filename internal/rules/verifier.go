package rules

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/lb/spec"
)

// forwardAuth also takes the headers that only a verifier may set off the requests of the service's other routes.
var forwardAuth = kind{
	flag:    "forward_auth",
	about:   "forward_auth: Lua asks the login server. HAProxy goes on after an error, so only a verdict lets a request in.",
	lua:     true,
	compile: (*draft).verifiers,
	lines:   (*writer).forwardAuth,
	apply:   (*Passage).verify,
}

// Verifier is a server that says whether a request may pass: forward auth.
type Verifier struct {
	// Service, if set, is the one to ask. URL is then only a path.
	Service, URL string
	// Copy has the lower-case names of the headers that go from its answer to the request.
	Copy []string
	// SignIn, if set, is where a 401 redirects to. It, and the query of URL, may have {uri} and the like.
	SignIn string
}

// What our script tells the private frontend through which it asks a [Verifier].
const (
	// ServiceHeader names the verifier's service or, for a URL, [URLBackend] followed by the scheme.
	ServiceHeader = "x-lbctl-service"
	URLBackend    = "lbctl::verifier-"
	// AddressHeader has the IP address and the port of a URL, with a dash between them.
	AddressHeader = "x-lbctl-address"
)

const (
	// VerifierTimeout is how long a verifier has for its answer.
	VerifierTimeout = 5 * time.Second
	// verifierVariable is set for the calls to one.
	verifierVariable = "txn.lbctl_verifying"
)

// VerifierAddress returns the entry that has the address of a host name in a verifier's URL. The address need not be valid.
func VerifierAddress(host string, ip netip.Addr) Part {
	key, value := host+"|address", "none"
	if ip.IsValid() {
		value = ip.String()
	}
	return single(key+value, Entry{Map: ValueMap, Key: key}, value)
}

// asksOverTLS reports whether the value of an entry of [RuleMap] has a verifier with an https URL.
func asksOverTLS(value string) bool { return strings.Contains(";"+value, ";,https%3A") }

func (v Verifier) text() string {
	return v.Service + "," + url.QueryEscape(v.URL) + "," + strings.Join(v.Copy, ":") + "," + url.QueryEscape(v.SignIn) + ";"
}

// Verifiers returns the verifiers of all the layers.
func (s Set) Verifiers() (verifiers []Verifier) {
	for _, layer := range s.Layers {
		a := layer.ForwardAuth
		if a == nil {
			continue
		}
		v := Verifier{Service: a.Service, URL: cmp.Or(a.Path, "/"), Copy: Copied(layer.Rules), SignIn: a.SignIn}
		if u, err := url.Parse(a.URL); err == nil && a.URL != "" {
			u.Path = cmp.Or(u.Path, "/")
			v.URL = u.String()
		}
		verifiers = append(verifiers, v)
	}
	return distinct(verifiers, Verifier.text)
}

// Copied returns the lower-case names of the headers that the verifier of some rules sets.
func Copied(r spec.Rules) []string {
	if r.ForwardAuth == nil {
		return nil
	}
	return strings.Fields(strings.ToLower(strings.Join(r.ForwardAuth.CopyHeaders, " ")))
}

const (
	// flagAsks begins the flag that names a verifier's service.
	flagAsks = "asks"
	// NeedAsked is then in the shape of that service's backend.
	NeedAsked = "asked"
)

// none is the value of a list that is empty.
const none = "-"

func (d *draft) verifiers(s Set) {
	verifiers := s.Verifiers()
	if len(verifiers)+len(s.Vouched) == 0 {
		return
	}
	d.flag("forward_auth")
	var text string
	for _, v := range verifiers {
		text += v.text()
		if v.Service != "" {
			d.flag(flagAsks, v.Service)
		}
	}
	d.put("forward_auth", cmp.Or(text, none))
	d.put("forward_auth/vouched", cmp.Or(strings.Join(s.Vouched, ":"), none))
}

func (w *writer) forwardAuth() {
	const verdict = "{ var(txn.lbctl_verdict) -m str %s }"
	has := w.has("forward_auth")
	w.load("verifiers", w.value("forward_auth"), has)
	w.load("vouched", w.value("forward_auth/vouched"), has)
	relays := fmt.Sprintf(verdict, "relay")
	w.script("http-request lua.lbctl_verify if "+has, "http-request use-service lua.lbctl_relay if "+relays)
	w.request("deny deny_status 503 if %s !"+verdict, has, "passed")
	w.forget("verifiers", "verdict")

	w.comment("The client gets the login server's cookies. If they do not fit, the second line fails, and HAProxy answers 500.")
	hasCookies := w.acl("has_cookies", "var(txn.lbctl_cookies) -m len gt 0")
	w.script(
		"http-after-response set-var(txn.lbctl_cookies) lua.lbctl_renew_cookies if "+hasCookies,
		"http-after-response add-header x-lbctl-no-room %[var(txn.lbctl_cookies)] if "+hasCookies,
	)
}

// verifierTimeout ends a call in the verifier's backend. If the script's own timeout did, HAProxy 2.6 would
// make the call three more times, and leave each open for as long as the service allows.
func (w *writer) verifierTimeout() {
	if w.Shape.Has(NeedAsked) && !w.TCP {
		w.comment("A forward_auth asks this service, and waits only so long.")
		w.request("set-timeout server %d if { var(%s) -m found }", VerifierTimeout.Milliseconds(), verifierVariable)
	}
}

// AskVerifier returns the lines of the private frontend through which our script asks a verifier.
// The rules of a service that is asked do not apply, since they may be the very ones that ask.
func (f Frontend) AskVerifier() []string {
	w := f.writer()
	w.script("filter lua.lbctl_verdict")
	w.request("set-var(%s) bool(1)", verifierVariable)
	w.request("set-var(%s) req.fhdr(%s),concat(%s)", routeVariable, ServiceHeader, plainEnd)
	w.request("del-header %s", ServiceHeader)
	f.park(w)
	return append(w.lines, f.UseBackend()...)
}

var credentialWords = []string{"authorization", "cookie", "token", "key", "jwt", "session"}

// isCredential reports whether a verifier is shown a client's own header of that name, even if only a verifier may set it.
func isCredential(name string) bool {
	return slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(strings.ToLower(name), word) })
}

func (p *Passage) verify() {
	verifiers := p.set.Verifiers()
	credentials := maps.Clone(p.Header)
	maps.DeleteFunc(credentials, func(name string, _ []string) bool { return !isCredential(name) })
	for _, name := range p.set.Vouched {
		if !slices.Contains(p.granted, name) {
			p.Header.Del(name)
		}
	}
	for _, v := range verifiers {
		for _, name := range v.Copy {
			p.Header.Del(name)
		}
		if p.Status == 0 {
			p.ask(v, credentials)
		}
	}
}

func (p *Passage) ask(v Verifier, credentials textproto.MIMEHeader) {
	if p.World == nil {
		address, _, _ := strings.Cut(v.URL, "?") // the query may have a secret
		p.tell("forward_auth asks %s%s, which is not done here", v.Service, address)
		p.qualify("depends on forward_auth")
		return
	}
	question := maps.Clone(credentials)
	maps.Copy(question, p.Header)
	for name, value := range map[string]string{
		"X-Forwarded-For":    p.Client.String(),
		"X-Forwarded-Proto":  p.Scheme,
		"X-Forwarded-Host":   p.Authority,
		"X-Forwarded-Uri":    p.target(),
		"X-Forwarded-Method": p.Method,
		"X-Original-Method":  p.Method,
		"X-Original-URL":     p.Scheme + "://" + p.Authority + p.target(),
	} {
		question.Set(name, value)
	}

	fill := strings.NewReplacer("{scheme}", p.Scheme, "{host}", p.Authority, "{method}", p.Method,
		"{uri}", p.target(), "{escaped_uri}", url.QueryEscape(p.target()))
	if address, query, hasQuery := strings.Cut(v.URL, "?"); hasQuery {
		v.URL = address + "?" + fill.Replace(query)
	}

	const cure = "sign in"
	switch status, answer := p.World.Ask(v, question); {
	case status >= 500:
		p.refuse(503, "see to the login server", "forward_auth got no verdict, so the answer is 503")
	case status == 401 && v.SignIn != "":
		p.Response.Set("Location", fill.Replace(v.SignIn))
		p.refuse(302, cure, "forward_auth answers 302")
	case status >= 300:
		maps.Copy(p.Response, answer)
		p.refuse(status, cure, "forward_auth answers %d", status)
	default:
		p.granted = append(p.granted, v.Copy...)
		for _, name := range v.Copy {
			for _, value := range answer.Values(name) {
				p.Header.Add(name, value)
			}
		}
	}
}
