package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"

	clone "github.com/huandu/go-clone/generic"
	"k8s.io/utils/ptr"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/kube/nginx"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/spec"
)

func (d *draft) addIngress(e *entry) {
	for _, tls := range e.Spec.TLS {
		d.addCertificate(e, tls)
	}
	for _, p := range e.paths {
		switch {
		case e.nginx.Canary != nil:
			d.checkCanary(p)
		case e.nginx.Passthrough && !p.isChallenge():
			d.addPassthrough(p)
		default:
			d.addPath(p)
		}
	}
}

// A way is a route, with the settings that its Ingress wants for the service that it leads to.
type way struct {
	lb.Route
	backend lb.Service
}

// addPath keeps a route whose Service is missing, or whose restrictions cannot be enforced.
// It then refuses its requests, which do not fall to a wider route or to another tenant.
func (d *draft) addPath(p *path) {
	e := p.entry
	if p.Backend.Service == nil {
		d.reject(e, p.String(), errors.New("it leads to a resource, and only a Service can be balanced"))
		return
	}
	w, ok := d.wayFor(p)
	if !ok {
		return
	}
	home, target := d.backendFor(e, e.Namespace, *p.Backend.Service, w.backend)
	if e.nginx.Fallback != "" && !e.closed && !p.isSolvers() {
		target = d.withFallback(e, target)
	}
	if target != home.Name {
		w.Split = []lb.Share{{Service: target, Weight: 1}}
	}
	routes := []lb.Route{w.Route}
	if !e.closed {
		routes = d.withCanary(p, w, target)
	}
	d.place(p, home, append(routes, d.spillover(p, routes)...)...)
	d.addLocations(p, home, routes[0])
}

// wayFor reports false if the path is to have no route at all.
func (d *draft) wayFor(p *path) (way, bool) {
	e := p.entry
	match := d.match(p)
	if err := validate(match); err != nil {
		d.reject(e, p.String(), err)
		return closed(p.widened()), e.restricts() && validate(p.widened()) == nil
	}
	if p.isSolvers() { // cert-manager may have put it into an Ingress that is about something else
		return way{Route: match}, true
	}
	match.Methods, match.Headers, match.Query, match.Cookies = e.own.Methods, e.own.Headers, e.own.Query, e.own.Cookies

	if closer := p.site.closer; closer != nil && closer != e && !p.isChallenge() {
		d.reject(e, p.String(), fmt.Errorf("the Ingress %s restricts the whole host, in a way that is refused", keyOf(closer)))
		return closed(match), true
	}
	if e.closed {
		return closed(match), true
	}
	w := way{Route: match, backend: e.nginx.Backend}
	if w.backend.Sticky.Cookie != "" {
		w.backend.Sticky.Path = cmp.Or(w.backend.Sticky.Path, p.cookiePath())
	}
	err := d.addRules(p, &w)
	if err == nil {
		err = cmp.Or(d.applyHooks(e, &w), validate(w.Route))
	}
	if err != nil {
		d.reject(e, p.String(), err)
		return closed(match), true
	}
	return w, true
}

func validate(r lb.Route) error {
	return labels.Set{Service: lb.Service{Routes: []lb.Route{r}}}.Validate()
}

func closed(r lb.Route) way {
	r.Rules = lb.Rules{Allow: spec.Nobody()}
	return way{Route: r}
}

var plainFront = regexp.MustCompile(`^[-\w/~]*`)

// cookiePath is "" unless another Service on the host has a sticky cookie of the same name, which would replace its own.
func (p *path) cookiePath() string {
	for _, other := range p.site.paths {
		n := other.entry.nginx
		if n.Canary == nil && n.Backend.Sticky.Cookie == p.entry.nginx.Backend.Sticky.Cookie && !p.isRoot() &&
			!reflect.DeepEqual(other.Backend, p.Backend) {
			return strings.TrimSuffix(plainFront.FindString(p.Path), "/")
		}
	}
	return ""
}

func (d *draft) addRules(p *path, w *way) (err error) {
	e := p.entry
	if w.Rules, err = e.rules(); err != nil {
		return err
	}
	w.Rules = w.Merge(p.site.hostRules(e.Namespace)).Merge(e.nginx.HostRules)
	if p.isChallenge() {
		w.RedirectHTTPS = e.own.Service.RedirectHTTPS
		w.BasicAuth, w.ForwardAuth = e.own.Service.BasicAuth, e.own.Service.ForwardAuth // ingress-nginx asks for no login there
	} else if (d.NginxDefaults || e.nginx.SSLRedirect != nil) && d.hasCertificate(p) {
		w.RedirectHTTPS = w.RedirectHTTPS || ptr.Deref(e.nginx.SSLRedirect, true)
		if d.NginxDefaults && e.nginx.HSTS != "" {
			w.Rules = w.Merge(lb.Rules{ResponseHeaders: map[string]string{"Strict-Transport-Security": e.nginx.HSTS}})
		}
	}
	if p.site.certAsker != nil && !p.isChallenge() {
		w.Rules = w.Merge(lb.Rules{RequestHeaders: nginx.ClientHeaders})
	}
	if target := e.nginx.Rewrite; target != "" && target != p.Path && !p.isChallenge() {
		w.Rewrite.Path = withoutMissingGroups(target, w.Route)
	}
	if e.nginx.Rules.Redirect != nil {
		w.Rewrite = lb.Rewrite{}
	}
	if e.nginx.Rules.ForwardAuth != nil && !p.isChallenge() {
		w.ForwardAuth, err = d.verifierFor(p, *w.ForwardAuth)
	}
	return err
}

// withoutMissingGroups drops the references that would be empty in nginx.
func withoutMissingGroups(target string, r lb.Route) string {
	var groups int
	if r.Match == lb.Regex {
		parsed, _ := rules.ParsePattern(r.Path)
		groups = parsed.Groups
	}
	return nginx.Group.ReplaceAllStringFunc(target, func(group string) string {
		if int(group[1]-'0') > groups {
			return ""
		}
		return group
	})
}

func (d *draft) applyHooks(e *entry, w *way) error {
	for _, key := range slices.Sorted(maps.Keys(d.Annotations)) {
		value, given := e.Annotations[key]
		if !given {
			continue
		}
		w.Route, w.backend = clone.Clone(w.Route), clone.Clone(w.backend) // their maps are shared with other routes
		if err := d.Annotations[key](e.Ingress, value, &w.Route, &w.backend); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// place gives a service those of a path's routes that nobody had first, on each of its listeners.
func (d *draft) place(p *path, service lb.Service, routes ...lb.Route) {
	e := p.entry
	listeners := labels.OrAny(e.own.Listeners)
	if p.site.certAsker != nil && !p.isChallenge() {
		listeners = []string{verifyingName(p.site.certAsker)}
	} else if err := d.checkListeners(listeners...); err != nil {
		d.reject(e, p.String(), err)
		return
	}
	for _, listener := range listeners {
		for _, r := range routes {
			r.Listener = listener
			if err := d.put(e, service, r); err != nil {
				d.reject(e, p.String(), err)
				break // the rest count on the first
			}
		}
	}
	e.Services = append(e.Services, service.Name)
}

// A placed is a route that an Ingress has got.
type placed struct {
	lb.Route
	service   lb.Service
	namespace string
}

// put claims a route for an Ingress, and gives it to a service.
func (d *draft) put(e *entry, service lb.Service, r lb.Route) error {
	again, err := d.claim(r, e.Ingress)
	if err != nil || again {
		return err
	}
	if d.Dated {
		r.Created = e.CreationTimestamp.UTC()
	}
	d.placed = append(d.placed, placed{Route: r, service: service, namespace: e.Namespace})
	service.Routes = []lb.Route{r}
	d.Add("the Ingress "+keyOf(e), service)
	return nil
}

// answering returns a namespace's service for the routes that answer by themselves.
func answering(namespace string) lb.Service { return lb.Service{Name: namespace + "._answers"} }

// addExtraRoutes adds the routes of app-root and from-to-www-redirect, which yield to any rule.
func (d *draft) addExtraRoutes() {
	for _, e := range d.entries {
		for _, p := range e.paths {
			if e.closed || p.site.closer != nil {
				continue
			}
			if e.nginx.AppRoot != "" {
				root := lb.Route{Host: p.site.host, Path: "/", Match: lb.Exact}
				root.Redirect = &lb.Redirect{Path: e.nginx.AppRoot}
				d.place(&path{entry: e, site: p.site}, answering(e.Namespace), root)
			}
			other, hadWWW := strings.CutPrefix(p.site.host, "www.")
			if !hadWWW {
				other = "www." + other
			}
			if !e.nginx.FromToWWW || p.site.host == "" || p.site.host[0] == '*' {
				continue
			}
			d.reachFor(other)
			if d.sites[other] == nil && d.rivalFor(other, tenant{namespace: e.Namespace}) == nil {
				moved := lb.Route{Host: other}
				moved.Redirect = &lb.Redirect{Host: p.site.host, Status: http.StatusPermanentRedirect}
				d.place(&path{entry: e, site: &site{host: other}}, answering(e.Namespace), moved)
			}
		}
	}
}
