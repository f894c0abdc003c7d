package inspect

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// ExplainRequest says where a request leads, and which rule would answer it.
func (q Inquiry) ExplainRequest(ctx context.Context, r spec.Request) ([]spec.Explanation, error) {
	p, err := q.Follow(r, 0, nil)
	if err != nil {
		return nil, err
	}
	var services []spec.Explanation
	switch p.Status {
	case 0:
		services = q.reach(ctx, p)
	case http.StatusUnauthorized: // whoever asks may well have the password, and needs to know what is behind it
		services = q.reach(ctx, p)
		p.Status = http.StatusUnauthorized
	}
	x := spec.Explanation(*p.draft)
	x.Status = max(p.Status, 0)
	if x.Caveat == rules.DoubtfulClient && x.Cure != "" {
		x.Cure = "come from an address that is let in, and " + x.Cure
	}
	return withVerdicts(slices.Concat([]spec.Explanation{x}, services, q.faultsNaming(p.host))), nil
}

// faultsNaming explains what the sources have left out of a host, such as an Ingress that may not have it.
func (q Inquiry) faultsNaming(host string) []spec.Explanation {
	isInName := func(r rune) bool { return r == '.' || r == '-' || unicode.IsLetter(r) || unicode.IsDigit(r) }
	return explainNotes(q.store.Problems().Notes(), func(n spec.Note) bool {
		return n.Fault && slices.Contains(strings.FieldsFunc(n.Message, func(r rune) bool { return !isInName(r) }), host)
	})
}

// A Passage is the way of one request through a listener, its routes and their rules.
type Passage struct {
	// Its Status is -1 if no listener takes the request.
	rules.Passage
	route.Decision
	draft *draft
	host  string
}

const ruleStage = "rule"

// Follow takes a request with a body of some size as far as its service. With no world, it counts and asks nothing.
func (q Inquiry) Follow(r spec.Request, bodySize int64, world rules.World) (*Passage, error) {
	u, err := route.ParseURL(r.URL)
	if err != nil {
		return nil, fault.Errorf(spec.ErrInvalid, "%w", err)
	}
	p := &Passage{draft: &draft{Subject: valid.AsLabel(u.Redacted())}, host: address.Host(u.Hostname())}
	p.Passage = rules.Passage{World: world, HTTPSPort: q.Setup().HTTPSPort(), Response: textproto.MIMEHeader{}}
	p.Request = rules.Request{
		Method:    strings.ToUpper(cmp.Or(r.Method, http.MethodGet)),
		Authority: u.Host,
		Path:      route.SentPath(u),
		Query:     u.RawQuery,
		Header:    textproto.MIMEHeader{},
		Client:    r.Client,
		BodySize:  bodySize,
	}
	for name, values := range r.Header {
		for _, value := range values {
			p.Header.Add(name, value)
		}
	}
	if l, ok := q.passesListener(p, u); ok && q.findsRoute(p, l, p.host) {
		p.Follow(p.Guard, p.Rules)
	}
	for _, step := range p.Steps {
		if step.Cure != "" {
			p.draft.stop(ruleStage, step.Cure, "%s", step.Detail)
			continue
		}
		p.draft.pass(ruleStage, "%s", step.Detail)
		if step.Outcome != "" {
			p.draft.qualify("%s", step.Outcome)
		}
	}
	return p, nil
}

// passesListener returns the listener that takes a request, and whether that gets as far as the routes.
func (q Inquiry) passesListener(p *Passage, u *url.URL) (route.Listener, bool) {
	l, err := q.Setup().LoadedListeners().Taking(u)
	if err != nil {
		p.Status = -1
		cure := "add a listener, or name the port of one"
		if q.HasOwnConfig() {
			cure = "if a frontend of your own takes it, which lbctl cannot follow, ask about its backend: lbctl why SERVICE"
		}
		p.draft.stop("listener", cure, "%v", err)
		return l, false
	}
	p.Scheme = l.Protocol
	settings := q.listenerNamed(l.Name)
	p.draft.pass("listener", "%s takes %s on %s%s", l.Name, l.Protocol, l.Bind, describeListener(settings))
	if !q.report.Serving() {
		p.draft.stop("haproxy", "lbctl status", "it is not confirmed to be serving")
	}
	if settings.ClientCA != "" && !settings.ClientOptional {
		p.draft.qualify("is only for clients with a certificate")
	}
	if q.Setup().EndsTLS(l.Name) {
		q.certificate(p.draft, settings, p.host)
	}
	if !believes(settings, p.Client) {
		p.DropClaims()
	}

	switch isChallenge := rules.IsChallengePath(p.Path); {
	case isChallenge && q.IsOrdering(p.host):
		p.Status = http.StatusOK
		p.draft.pass(ruleStage, "HAProxy answers the challenge itself, since the host is being ordered")
		p.draft.qualify("gets the answer to ACME's challenge")
	case settings.RedirectHTTPS && !isChallenge:
		p.RedirectToHTTPS("the listener's redirect_https answers 308")
	}
	return l, p.Status == 0
}

// believes reports whether a listener passes on what a client says of itself. One with no address may be a trusted proxy.
func believes(l spec.Listener, client netip.Addr) bool {
	proxies, _ := spec.ParseRanges(l.TrustedProxies)
	isTrusted := slices.ContainsFunc(proxies, func(p netip.Prefix) bool { return !client.IsValid() || p.Contains(client) })
	return isTrusted || l.StrictForwarding != nil && !*l.StrictForwarding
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
	case l.ClientCA != "" && !l.ClientOptional:
		return ", from clients that show a certificate"
	default:
		return ""
	}
}

func (q Inquiry) findsRoute(p *Passage, l route.Listener, host string) (found bool) {
	refusal := "404"
	if l.Mode() == render.TCP {
		p.Path = "/"
		refusal = "a closed connection"
	}
	p.Decision, found = route.NewCompiler(q.Routing()).Find(l.Name, host, p.Request)
	if !found {
		p.Status = http.StatusNotFound
		p.draft.stop("route", "give a service a route for it", "no route takes %s%s, so the answer is %s", host, p.Path, refusal)
		return false
	}
	p.Services = slices.Compact(p.Services)
	p.draft.pass("route", "%s leads to %s", p.Claim, strings.Join(p.Services, " and "))
	for _, layer := range p.Rules.Layers {
		if layer.RuleSet != "" {
			p.draft.pass(ruleStage, "the %s applies", layer.From)
		}
	}
	return true
}

// reach stops a request that needs a service which cannot serve, and explains each that it needs.
func (q Inquiry) reach(ctx context.Context, p *Passage) (found []spec.Explanation) {
	serves := func(name string) bool { return q.look(name).states()[spec.Serving] > 0 }
	needed := slices.Clone(p.Services)
	verifiers := slices.Concat(p.Guard.Set.Verifiers(), p.Rules.Verifiers())
	for _, v := range verifiers {
		if v.Service != "" && !serves(v.Service) {
			p.Status = http.StatusServiceUnavailable
			p.draft.stop("endpoints",
				"lbctl why "+v.Service, "forward_auth's %s has none serving, so the answer is 503", v.Service)
		}
		if v.Service != "" && !slices.Contains(needed, v.Service) {
			needed = append(needed, v.Service)
		}
	}
	for _, side := range p.Services[1:] { // the rules so far were those of the first
		if s := q.WithSets(q.Service(side).Rules); s.Restricts() || s.Answers() {
			p.draft.qualify("depends in part on the rules of %s", side)
		}
	}
	takes := func(name string) bool { return serves(name) || q.WithSets(q.Service(name).Rules).Answers() }
	if !slices.ContainsFunc(p.Services, takes) {
		if p.Scheme == "http" || p.Scheme == "https" {
			p.Status = http.StatusServiceUnavailable
		}
		names := strings.Join(p.Services, " and ")
		p.draft.stop("endpoints", "lbctl why "+p.Services[0], "%s has none serving", names)
	}
	for _, name := range needed {
		found = append(found, q.service(ctx, name))
		switch f := q.failing(q.look(name), len(verifiers) > 0); {
		case f.share >= tooMany:
			p.draft.stop(trafficStage, "lbctl why "+name, "at %s, %s", name, f.detail)
		case f.share > 0:
			p.draft.qualify("leads to %s, which fails %s of its requests", name, prose.Percent(f.share))
		}
	}
	return found
}
