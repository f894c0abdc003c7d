package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/render"
)

// A cluster has the objects from which plans are made.
type cluster struct {
	Options
	services  store[*corev1.Service]
	secrets   store[*corev1.Secret]
	ingresses store[*networkingv1.Ingress]
	memory    *roster.Memory
	// lastParsed is what the last planner found in the Secrets.
	lastParsed map[string]parsedSecret
}

// A planner makes one plan. It takes the objects oldest first, so that a newcomer can take nothing from them.
type planner struct {
	*cluster
	*roster.Roster
	out      plan
	verdicts []*verdict
	// routes has the claims on each host and path, and hosts says which Ingress has each host's certificate.
	routes map[string][]claim
	hosts  map[string]*verdict
	// parsed caches, by UID and version, what Secrets were found to hold.
	parsed map[string]parsedSecret
}

func keyOf(o metav1.Object) string { return o.GetNamespace() + "/" + o.GetName() }

// A claim is an Ingress's or a Service's hold on a route.
type claim struct {
	listener string
	holder   metav1.Object
}

// claim gives a route to an object, and reports whether it had it already. No listener stands for all.
func (p *planner) claim(route lb.Route, o metav1.Object) (again bool, err error) {
	key := render.Match{Host: route.Host, Path: route.Path, Exact: route.Match == lb.Exact}.Key()
	for _, c := range p.routes[key] {
		_, twins := o.(*corev1.Service) // Services of one namespace may feed one name
		_, isService := c.holder.(*corev1.Service)
		switch {
		case c.listener != route.Listener && c.listener != "" && route.Listener != "":
		case c.holder == o:
			return true, nil
		case !isService:
			return false, fmt.Errorf("%s belongs to the Ingress %s", route.Host+cmp.Or(route.Path, "/"), keyOf(c.holder))
		case !twins || c.holder.GetNamespace() != o.GetNamespace():
			return false, fmt.Errorf("%s belongs to the Service %s", route.Host+cmp.Or(route.Path, "/"), keyOf(c.holder))
		}
	}
	p.routes[key] = append(p.routes[key], claim{listener: route.Listener, holder: o})
	return false, nil
}

// plan also tells w what became of each Ingress.
func (c *cluster) plan(w *writer) plan {
	var objects []metav1.Object
	for _, ingress := range c.ingresses.all() {
		objects = append(objects, ingress)
	}
	for _, s := range c.services.all() {
		objects = append(objects, s)
	}
	slices.SortStableFunc(objects, func(a, b metav1.Object) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(keyOf(a), keyOf(b)))
	})
	p := planner{
		cluster: c,
		routes:  map[string][]claim{},
		hosts:   map[string]*verdict{},
		parsed:  map[string]parsedSecret{},
	}
	c.memory.Fill(func(r *roster.Roster) {
		p.Roster = r
		for _, o := range objects {
			switch o := o.(type) {
			case *networkingv1.Ingress:
				p.addIngress(o)
			case *corev1.Service:
				p.addService(o)
			}
		}
		p.addDefaultBackends()
	})
	if err := w.trouble(); err != nil {
		p.Fault("", "ingress status", err)
	}
	trustReadiness(p.Roster)
	w.decide(p.verdicts)
	p.out.Snapshot = p.Snapshot
	c.lastParsed = p.parsed
	return p.out
}

// addService serves one that opts in. Its name gets the namespace in front, so that no tenant can join another's.
func (p *planner) addService(s *corev1.Service) {
	if !labels.Any(s.Annotations) {
		p.Pass("", "service "+keyOf(s), "it has no annotation lbctl.service, so only an Ingress can lead to it")
		return
	}
	set, _ := p.Settings("service "+keyOf(s), s.Annotations)
	if set.Service.Name == "" {
		return
	}
	part := set.Service
	part.Name = s.Namespace + "." + part.Name
	part.Routes = slices.DeleteFunc(slices.Clone(part.Routes), func(route lb.Route) bool {
		_, err := p.claim(route, s)
		if err != nil {
			p.Fault(part.Name, s.Name, err)
		}
		return err != nil
	})
	p.Add("the Service "+keyOf(s), part)
	if port, err := portOf(s, set.Port); err != nil {
		p.Fault(part.Name, s.Name, err)
	} else {
		p.out.feed(part.Name, target{key: keyOf(s), port: port, weight: set.Weight, backup: set.Backup})
	}
}

// portOf returns the name of the Service's port that has a name or a number, or with neither of its only one.
func portOf(s *corev1.Service, wanted string) (string, error) {
	if s.Spec.Type == corev1.ServiceTypeExternalName {
		return "", errors.New("a Service of type ExternalName has no pods to balance")
	}
	ports := slices.DeleteFunc(slices.Clone(s.Spec.Ports), func(p corev1.ServicePort) bool { return p.Protocol != corev1.ProtocolTCP })
	var candidates []string
	for _, p := range ports {
		number := strconv.Itoa(int(p.Port))
		if wanted == "" && len(ports) == 1 || wanted != "" && (wanted == p.Name || wanted == number) {
			return p.Name, nil
		}
		candidates = append(candidates, strings.TrimSpace(p.Name+" "+number))
	}
	if wanted == "" && len(ports) > 1 {
		return "", fmt.Errorf("the Service %s has the ports %s: choose one with lbctl.port", s.Name, strings.Join(candidates, ", "))
	}
	return "", fmt.Errorf("the Service %s has no TCP port %.60q: it has %s", s.Name, wanted, cmp.Or(strings.Join(candidates, ", "), "none"))
}
