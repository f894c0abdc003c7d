package inspect

import (
	"cmp"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
)

// A passage follows one request through the rules of its route, in the order in which HAProxy applies them.
// That order is set in [rules.Block.Lines], and package lbtest follows it too.
type passage struct {
	*draft
	rules.Set
	// services has the route's services, and closed names the service that any maintenance is of.
	services []string
	closed   string
	request  rules.Subject
	// client is not valid if nobody has said where the request is from.
	client    netip.Addr
	plainHTTP bool
}

const ruleStage = "rule"

// follow adds a step for each rule, and reports whether the request can get as far as a service.
func (p passage) follow() bool {
	if rules.IsDisguised(p.request.Path) && !p.Covers(p.Guard) {
		p.Access = p.And(p.Guard)
		p.pass(ruleStage, "the path could be read as another, so the restrictions of the other routes apply too")
	}
	if !p.admitsClient() {
		return false
	}
	if p.RedirectHTTPS && p.plainHTTP {
		p.pass(ruleStage, "redirect_https answers 308: it is redirected to HTTPS")
		p.qualify("gets 308, to HTTPS")
		return false
	}
	if !p.passesMaintenance() {
		return false
	}
	for _, l := range p.Counted() {
		p.pass(ruleStage, "rate_limit answers 429 past %d requests in %s, for each %s",
			l.Requests, l.Per, cmp.Or(l.Header, "client"))
	}
	if p.MaxBody > 0 {
		p.pass(ruleStage, "max_body answers 413 past %d bytes", p.MaxBody)
	}
	if p.CORS != nil && rules.IsPreflight(p.request.Method, p.request.Header) {
		p.pass(ruleStage, "cors answers 204, and allows the origins %s", strings.Join(p.CORS.Origins, ", "))
		p.qualify("gets 204, as a preflight")
		return false
	}
	return p.passesAuth() && !p.isAnswered()
}

func (p passage) admitsClient() bool {
	const cure = "connect from another address, or change the list"
	known := p.client.IsValid()
	switch {
	case p.Allow.IsEmpty():
		p.stop(ruleStage, "mend the route's rules: see lbctl status", "it is closed to every client, so the answer is 403")
	case known && p.Allow != nil && !p.Allow.Has(p.client):
		p.stop(ruleStage, cure, "allow answers 403: %s is not in %s", p.client, p.Allow)
	case known && p.Deny != nil && p.Deny.Has(p.client):
		p.stop(ruleStage, cure, "deny answers 403: %s is in %s", p.client, p.Deny)
	default:
		if p.Allow != nil {
			p.pass(ruleStage, "allow: it is only for clients in %s", p.Allow)
		}
		if p.Deny != nil {
			p.pass(ruleStage, "deny: it is not for clients in %s", p.Deny)
		}
		if !known && (p.Allow != nil || p.Deny != nil) {
			p.qualify("gets 403 from some addresses")
		}
		return true
	}
	return false
}

func (p passage) passesMaintenance() bool {
	m := p.Maintenance
	if m == nil {
		return true
	}
	if m.Except != nil && m.Except.Has(p.client) {
		p.pass(ruleStage, "%s is in maintenance, but not for %s", p.closed, p.client)
		return true
	}
	p.stop(ruleStage, "lbctl maintenance "+p.closed+" off", "%s is in maintenance, so the answer is 503", p.closed)
	return false
}

func (p passage) has(header string) bool { return http.Header(p.request.Header).Get(header) != "" }

func (p passage) passesAuth() bool {
	if len(p.Logins) > 0 && !p.has("Authorization") {
		p.stop(ruleStage, "send a name and a password", "basic_auth answers 401: the request has no Authorization header")
		return false
	}
	if len(p.Logins) > 0 {
		p.pass(ruleStage, "basic_auth answers 401 unless the password is right, which is not checked here")
		p.qualify("gets 401 unless the password is right")
	}
	for _, v := range p.Verifiers {
		address, _, _ := strings.Cut(v.URL, "?") // the query may have a secret
		p.pass(ruleStage, "forward_auth asks %s%s, which is not done here", v.Service, address)
		p.qualify("depends on forward_auth")
	}
	return true
}

func (p passage) isAnswered() bool {
	switch {
	case p.Redirect != nil:
		p.pass(ruleStage, "redirect answers %d, with %s", p.Redirect.Status, describeRedirect(*p.Redirect))
		p.qualify("gets %d from a redirect", p.Redirect.Status)
	case p.Answer != nil:
		p.pass(ruleStage, "respond answers %d, with %d bytes", p.Answer.Status, len(p.Answer.Body))
		p.qualify("gets %d from a fixed answer", p.Answer.Status)
	case p.Rewrite != rules.NewPath{}:
		p.pass(ruleStage, "the service gets it with %s", describeRedirect(rules.Redirect{Path: p.Rewrite}))
	}
	return p.Redirect != nil || p.Answer != nil
}

func describeRedirect(r rules.Redirect) string {
	var changes []string
	add := func(part, value string) {
		if value != "" {
			changes = append(changes, "the "+part+" "+value)
		}
	}
	add("scheme", r.Scheme)
	add("host", r.Host)
	if r.Port != 0 {
		add("port", strconv.Itoa(r.Port))
	}
	add("path", r.Path.Whole)
	add("prefix", r.Path.Prefix)
	return strings.Join(changes, " and ")
}
