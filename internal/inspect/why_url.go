package inspect

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// ExplainRequest says where a request leads, and which rule would answer it.
func (q Inquiry) ExplainRequest(r spec.Request) ([]spec.Explanation, error) {
	return q.request(r, &route.Trace{})
}

// Trace returns the listener and the route that take a request.
func (q Inquiry) Trace(r spec.Request) (t route.Trace, err error) {
	_, err = q.request(r, &t)
	return t, err
}

// request explains where a request leads, and fills the trace in.
func (q Inquiry) request(r spec.Request, t *route.Trace) ([]spec.Explanation, error) {
	u, err := route.ParseURL(r.URL)
	if err != nil {
		return nil, fault.Errorf(spec.ErrInvalid, "%w", err)
	}
	p := &passage{draft: &draft{Subject: valid.AsLabel(u.Redacted())}, client: r.Client}
	p.request = rules.Subject{
		Method: strings.ToUpper(cmp.Or(r.Method, http.MethodGet)),
		Host:   route.Host(u.Hostname()),
		Path:   route.SentPath(u),
		Query:  u.RawQuery,
		Header: r.Header,
	}
	var services []spec.Explanation
	if q.passesListener(p, u, t) && q.findsRoute(p, t) && p.follow() {
		services = q.reach(p)
	}
	return append([]spec.Explanation{spec.Explanation(*p.draft)}, services...), nil
}

// passesListener reports whether a request gets as far as the routes.
func (q Inquiry) passesListener(p *passage, u *url.URL, t *route.Trace) bool {
	l, err := q.Setup().LoadedListeners().Taking(u)
	if err != nil {
		p.stop("listener", "add a listener, or name the port of one", "%v", err)
		return false
	}
	t.Listener = l
	p.plainHTTP = l.Protocol == string(spec.HTTP)
	settings := q.listenerNamed(l.Name)
	p.pass("listener", "%s takes %s on %s%s", l.Name, l.Protocol, l.Bind, describeListener(settings))
	if !q.report.Serving() {
		p.stop("haproxy", "lbctl status", "it is not confirmed to be serving")
	}
	if settings.ClientCA != "" {
		p.qualify("is only for clients with a certificate")
	}
	if q.Setup().EndsTLS(l.Name) {
		q.certificate(p.draft, l.Name, p.request.Host)
	}

	isChallenge := rules.IsChallengePath(p.request.Path)
	if isChallenge && q.IsOrdering(p.request.Host) {
		p.pass(ruleStage, "HAProxy answers the challenge itself, since the host is being ordered")
		p.qualify("gets the answer to ACME's challenge")
		return false
	}
	if t.Redirected = settings.RedirectHTTPS && !isChallenge; t.Redirected {
		p.pass(ruleStage, "the listener's redirect_https answers 308")
		p.qualify("gets 308, to HTTPS")
	}
	return !t.Redirected
}

func (q Inquiry) listenerNamed(name string) spec.Listener {
	for _, l := range q.Listeners() {
		if l.Name == name {
			return l
		}
	}
	return spec.Listener{}
}

func describeListener(l spec.Listener) string {
	switch {
	case l.RedirectHTTPS:
		return "; but it redirects all except ACME's challenges to HTTPS"
	case l.ClientCA != "":
		return ", from clients that show a certificate"
	default:
		return ""
	}
}

func (q Inquiry) findsRoute(p *passage, t *route.Trace) bool {
	refusal := "404"
	if t.Listener.Mode() == render.TCP {
		p.request.Path = "/"
		refusal = "a closed connection"
	}
	decision, found := route.NewCompiler(q.Routing()).Find(t.Listener.Name, p.request)
	if !found {
		p.stop("route", "give a service a route for it", "no route takes %s%s, so the answer is %s",
			p.request.Host, p.request.Path, refusal)
		return false
	}
	t.Decision = &decision
	p.Set = decision.Rules
	p.services = slices.Compact(slices.Clone(decision.Services))
	p.closed = p.services[0]
	if q.Override(decision.Service).Maintenance != nil {
		p.closed = decision.Service
	}
	p.pass("route", "%s leads to %s", decision.Claim, strings.Join(p.services, " and "))
	return true
}

// reach stops a request that needs a service which cannot serve, and explains each that it needs.
func (q Inquiry) reach(p *passage) (found []spec.Explanation) {
	serves := func(name string) bool { return q.look(name).states()[spec.Serving] > 0 }
	needed := slices.Clone(p.services)
	for _, v := range p.Verifiers {
		if v.Service != "" && !serves(v.Service) {
			p.stop("endpoints", "lbctl why "+v.Service, "forward_auth's %s has none serving, so the answer is 503", v.Service)
		}
		if v.Service != "" && !slices.Contains(needed, v.Service) {
			needed = append(needed, v.Service)
		}
	}
	for _, side := range p.services[1:] { // the rules so far were those of the first
		if s := q.Service(side); s.Restricts() || s.Answers() {
			p.qualify("depends in part on the rules of %s", side)
		}
	}
	takes := func(name string) bool { return serves(name) || q.Service(name).Answers() }
	if !slices.ContainsFunc(p.services, takes) {
		names := strings.Join(p.services, " and ")
		p.stop("endpoints", "lbctl why "+p.services[0], "%s has none serving", names)
	}
	for _, name := range needed {
		found = append(found, q.service(name))
	}
	return found
}
