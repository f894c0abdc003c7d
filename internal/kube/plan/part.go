package plan

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/kube/gateway"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/parts"
	"github.com/lbctl/lbctl/lb"
)

// A round makes the parts of one [Update]. It implements [parts.Planner].
type round struct {
	Input
	frame   *gateway.Frame
	dropped []*Part
	// memory has all that the dropped parts remembered.
	memory ingress.Planner
}

func (r *round) IsMember(key parts.Key) bool { return key == theFrame || r.isMember(r.Find(key)) }

func (r *round) Drop(p *Part) {
	r.dropped = append(r.dropped, p)
	r.memory.Learn(p.memory)
}

func (r *round) Plan(members []parts.Key) (*Part, parts.Footprint) {
	var touched parts.Footprint
	var routes gateway.Objects
	r.findFor(&routes, func(key parts.Key) {
		if key.Kind == KindOf[*corev1.Service]() { // all the routes to a Service lie on one home
			touched.Take(key.Kind, key.Name)
		} else {
			touched.Use(key.Kind, key.Name)
		}
	})
	objects := ingress.Objects{Classes: r.Classes, Service: routes.Service, Secret: routes.Secret}
	for _, key := range members {
		switch o := r.Find(key).(type) {
		case *networkingv1.Ingress:
			objects.Ingresses = append(objects.Ingresses, o)
		case *corev1.Service:
			objects.Services = append(objects.Services, o)
		default:
			routes.AddRoute(o)
		}
	}

	// What Gateways want of each host is weighed among the Ingresses. If any is refused, they are translated again without it.
	hasFrame := slices.Contains(members, theFrame)
	gateways := r.frame.Translate(routes, hasFrame, nil)
	options := r.IngressOptions
	options.Dated = r.frame.Borrows
	options.HostClaims = gateways.HostClaims
	if !hasFrame {
		options.Operator = ingress.Operator{}
	}
	memory := r.memory.Fork()
	ingresses := memory.Plan(objects, options)
	if len(ingresses.Refusals) > 0 {
		gateways = r.frame.Translate(routes, hasFrame, ingresses.Refusals)
	}

	p := &Part{Plan: join(ingresses, gateways), Members: members, memory: memory}
	p.Ingresses, p.Gateways, p.Ties = ingresses.Results, gateways, ingresses.Ties
	touchHosts(&touched, ingresses.Reach, gateways.Hosts)
	touchRows(&touched, p.Snapshot)
	return p, touched
}

func join(ingresses ingress.Plan, gateways *gateway.Plan) Plan {
	both := Plan{Targets: ingresses.Targets}
	both.Listeners = slices.Concat(ingresses.Listeners, gateways.Listeners)
	both.Services = slices.Concat(ingresses.Services, gateways.Services)
	both.Certificates = slices.Concat(ingresses.Certificates, gateways.Certificates)
	both.Notes = slices.Concat(ingresses.Notes, gateways.Notes)
	for service, target := range gateways.Targets {
		both.Targets[service] = []ingress.Target{{Key: target.Key, Port: target.Port}}
	}
	return both
}

// The kinds of key, beside those of objects.
const (
	hostKind = "host"
	// domainKind stands for all the hosts under a domain, or under "" for all there are.
	domainKind = "domain"
)

// touchHosts notes the hosts that a part has a say in. One that reaches over others takes their domain.
func touchHosts(f *parts.Footprint, reach ingress.Reach, ofGateways []string) {
	for _, host := range ofGateways {
		f.Take(hostKind, host)
	}
	for _, host := range slices.Concat(reach.Hosts, reach.Names) {
		f.Take(hostKind, host)
		for rest := host; rest != ""; {
			_, rest, _ = strings.Cut(rest, ".")
			f.Use(domainKind, rest)
		}
	}
	for _, host := range reach.Hosts {
		if _, domain, _ := strings.Cut(host, "."); host == "" || host[0] == '*' {
			f.Take(domainKind, domain)
		}
	}
	for _, namespace := range reach.Verifying {
		f.Take(certificatesKind, namespace)
	}
}

// certificatesKind stands for all of a namespace's certificates.
const certificatesKind = "certificates"

// touchRows notes the names that a part gives its listeners, services and certificates.
func touchRows(f *parts.Footprint, s lb.Snapshot) {
	for _, l := range s.Listeners {
		f.Take("listener", l.Name)
	}
	for _, service := range s.Services {
		f.Take("service", service.Name)
	}
	for _, c := range s.Certificates {
		namespace, _, _ := strings.Cut(c.Name, "/")
		f.Take("certificate", c.Name)
		f.Use(certificatesKind, namespace)
	}
}

// annotated implements [gateway.Settings.Annotated].
func annotated(kind string, o metav1.Object) (lb.Service, error) {
	if !labels.Any(o.GetAnnotations()) {
		return lb.Service{}, nil
	}
	set, err := labels.Parse(o.GetAnnotations())
	if err = cmp.Or(err, set.Validate()); err != nil {
		return lb.Service{}, err
	}
	if kind != "Service" && !reflect.DeepEqual(set.Service, lb.Service{Rules: set.Service.Rules}) {
		return lb.Service{}, errors.New("a route takes only rules: the others belong on its Service")
	}
	set.Service.Routes = nil
	return ingress.WithCookieKey(set.Service, o), nil
}
