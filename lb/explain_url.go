package lb

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/render"
)

// request explains where a URL leads.
func (q inquiry) request(text string) ([]Explanation, error) {
	u, err := route.ParseURL(text)
	if err != nil {
		return nil, errorf(ErrInvalid, "%w", err)
	}
	x := Explanation{Subject: valid.AsLabel(text)}
	l, err := q.settings().loadedListeners().Taking(u)
	if err != nil {
		x.stop("listener", "add a listener, or name the port of one", "%v", err)
		return []Explanation{x}, nil
	}
	x.pass("listener", "%s takes %s on %s%s", l.Name, l.Protocol, l.Bind, q.describeListener(l.Name))
	if q.settings().endsTLS(l.Name) {
		q.certificate(&x, l.Name, strings.ToLower(strings.TrimSuffix(u.Hostname(), ".")))
	}

	path := cmp.Or(u.EscapedPath(), "/")
	refusal := "404"
	if l.Mode() == render.TCP {
		path = "/"
		refusal = "a closed connection"
	}
	decision, ok := q.routes().Find(l.Name, u.Hostname(), path)
	if !ok {
		x.stop("route", "give a service a route for it", "no route takes %s%s, so the answer is %s", u.Hostname(), path, refusal)
		return []Explanation{x}, nil
	}
	services := slices.Compact(render.Backends(decision.Target.Value()))
	rules := q.describeRules(decision.Claim, Protocol(l.Protocol))
	x.pass("route", "%s leads to %s%s", decision.Claim, strings.Join(services, " and "), rules)

	found := []Explanation{x}
	for _, name := range services {
		found = append(found, q.service(name))
	}
	return found, nil
}

func (q inquiry) describeListener(name string) string {
	if slices.ContainsFunc(q.settings().Listeners, func(l Listener) bool { return l.Name == name && l.RedirectHTTPS }) {
		return "; but it redirects all except ACME's challenges to HTTPS"
	}
	return ""
}

// certificate adds the step in which a client judges the certificate that it gets. It cannot tell whom the client trusts.
func (q inquiry) certificate(x *Explanation, listener, host string) {
	const stage = "certificate"
	var refused set.Set[string]
	for _, p := range q.raised.list() {
		if id, ok := strings.CutPrefix(p.Subject, "certificate "); ok {
			refused.Add(id)
		}
	}
	pool := q.compileCertificates(nil)
	c := pool.Served(listener, host, refused)
	cure := "give the listener a certificate for " + host
	switch err := c.CheckDates(pool.At); {
	case c.Name == "":
		x.stop(stage, cure, "none is for %s, so clients get a placeholder that nobody trusts", host)
	case !c.Covers(host):
		x.stop(stage, cure, "clients get %s, which is not for %s", c.Name, host)
	case err != nil:
		x.stop(stage, "replace "+c.Name+" with one that is valid now", "clients get %s, which %v", c.Name, err)
	default:
		x.pass(stage, "%s is for %s, until %s", c.Name, host, c.Expires.UTC().Format(time.RFC3339))
	}
}

// describeRules tells of the rules of a claim's route, and then of its service's.
func (q inquiry) describeRules(c route.Claim, listener Protocol) string {
	stored := claims.Get(q, c.Listener, c.Key, c.Service)
	return stored.Route.describe(listener) + q.view.service(c.Service).describe(listener)
}

// routesTo describes the routes that lead to a service.
func (q inquiry) routesTo(service string) (routes []string) {
	for _, c := range q.routes().Leading(service) {
		if len(c.Route.Split) > 0 {
			routes = append(routes, "a share of "+c.String())
		} else {
			routes = append(routes, c.String())
		}
	}
	return routes
}
