package lb

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/render"
)

// request explains where a URL leads.
func (q inquiry) request(text string) ([]Explanation, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || !slices.Contains([]Protocol{HTTP, HTTPS, TCP, TLS}, Protocol(u.Scheme)) {
		return nil, errorf(ErrInvalid, "%.300q is not a URL that begins with http://, https://, tcp:// or tls://", text)
	}
	x := Explanation{Subject: valid.AsLabel(text)}
	l, err := q.listenerFor(u)
	if err != nil {
		x.stop("listener", "add a listener, or name the port of one", "%v", err)
		return []Explanation{x}, nil
	}
	x.pass("listener", "%s takes %s on %s", l.Name, l.Protocol, l.Bind)

	host := u.Hostname()
	path := cmp.Or(u.EscapedPath(), "/")
	if l.Protocol.mode() == render.TCP {
		path = "/"
	}
	c := q.routeFor(l.Name, host, path)
	if c == nil {
		x.stop("route", "give a service a route for it", "no route takes %s%s, so the answer is %s", host, path, map[render.Mode]string{render.HTTP: "404", render.TCP: "a closed connection"}[l.Protocol.mode()])
		return []Explanation{x}, nil
	}
	services := slices.Compact(render.Backends(q.target(c)))
	x.pass("route", "%s leads to %s%s", c, strings.Join(services, " and "), describeRules(l, c.Route.Rules, q.view.service(c.Service).Rules))
	found := []Explanation{x}
	for _, name := range services {
		found = append(found, q.service(name))
	}
	return found, nil
}

// listenerFor goes by the URL's port and then, if none has it, by its scheme alone: a port may be forwarded.
func (v view) listenerFor(u *url.URL) (Listener, error) {
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	ip, _ := netip.ParseAddr(u.Hostname())
	var best Listener
	var rank int
	var all []string
	for _, l := range v.settings().Listeners {
		all = append(all, fmt.Sprintf("%s (%s on %s)", l.Name, l.Protocol, l.Bind))
		secure := u.Scheme == "https" || u.Scheme == "tls"
		if l.Protocol != TCP && secure != (l.Protocol != HTTP) {
			continue
		}
		fit := 0
		switch bind, _ := address.ParseBind(l.Bind); {
		case fmt.Sprint(bind.Port()) == port && bind.Addr() == ip:
			fit = 3
		case fmt.Sprint(bind.Port()) == port:
			fit = 2
		case u.Port() == "" && string(l.Protocol) == u.Scheme:
			fit = 1
		}
		if fit > rank {
			best = l
			rank = fit
		}
	}
	if rank == 0 {
		return best, fmt.Errorf("none takes %s on port %s: there is %s", u.Scheme, port, strings.Join(all, ", "))
	}
	return best, nil
}

// routeFor looks a request up as HAProxy does: see [render.Match.Key].
func (v view) routeFor(listener, host, path string) *claim {
	host = strings.TrimRight(strings.ToLower(host), ".")
	path = path + "/?"
	_, parent, _ := strings.Cut(host, ".")
	for _, k := range []string{host + path, "*." + parent + path, path} {
		for end := len(k); end > 0; end-- {
			if c := v.route(routeKey{Listener: listener, Key: k[:end]}); c != nil {
				return c
			}
		}
	}
	return nil
}

// describeRules tells of the rules that can keep a request from its service.
func describeRules(l Listener, all ...Rules) (text string) {
	for _, r := range all {
		if len(r.Allow) > 0 {
			text += "; only for clients in " + strings.Join(r.Allow, ", ")
		}
		if r.RedirectHTTPS && l.Protocol == HTTP {
			text += "; but it is redirected to HTTPS"
		}
	}
	return text
}
