package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/lb"
)

// A verdict is what became of one Ingress of our class.
type verdict struct {
	*networkingv1.Ingress
	settings labels.Set
	readable bool
	faults   []string
	// services are the services that it leads to.
	services []string
}

func (p *planner) reject(v *verdict, err error) {
	if !slices.Contains(v.faults, err.Error()) {
		v.faults = append(v.faults, err.Error())
		p.Fault("", "ingress "+keyOf(v), err)
	}
}

func (p *planner) addIngress(ingress *networkingv1.Ingress) {
	if class := ptr.Deref(ingress.Spec.IngressClassName, ingress.Annotations["kubernetes.io/ingress.class"]); class != p.IngressClass {
		p.Pass("", "ingress "+keyOf(ingress), fmt.Sprintf("its class is %.80q, and ours is %q", class, p.IngressClass))
		return
	}
	v := &verdict{Ingress: ingress}
	p.verdicts = append(p.verdicts, v)
	p.readAnnotations(v)
	p.addRules(v)
	for _, tls := range ingress.Spec.TLS {
		p.addCertificate(v, tls)
	}
}

// addDefaultBackends comes last, since they yield to any rule for every host and path.
func (p *planner) addDefaultBackends() {
	for _, v := range p.verdicts {
		if v.Spec.DefaultBackend != nil {
			p.addRoute(v, lb.Route{}, *v.Spec.DefaultBackend)
		}
	}
}

// settings is Settings, with its faults put to an Ingress too.
func (p *planner) settings(v *verdict, id string, annotations map[string]string) (labels.Set, bool) {
	before := len(p.Notes)
	set, ok := p.Settings(id, annotations)
	for _, note := range p.Notes[before:] {
		v.faults = append(v.faults, id+": "+note.Message)
	}
	return set, ok
}

func (p *planner) readAnnotations(v *verdict) {
	v.settings, v.readable = p.settings(v, "ingress "+keyOf(v), v.Annotations)
	rest := v.settings.Service
	rest.Rules = (lb.Rules{})
	rest.Routes = nil
	if !reflect.DeepEqual(rest, lb.Service{}) {
		p.reject(v, errors.New("an Ingress takes lbctl.listener and the rules: the other annotations belong on its Service"))
	}
}

func (p *planner) addRules(v *verdict) {
	for _, rule := range v.Spec.Rules {
		if rule.HTTP == nil {
			if v.Spec.DefaultBackend != nil && rule.Host != "" {
				p.addRoute(v, lb.Route{Host: rule.Host}, *v.Spec.DefaultBackend)
			}
			continue
		}
		for _, path := range rule.HTTP.Paths {
			route := lb.Route{Host: rule.Host, Path: path.Path}
			if ptr.Deref(path.PathType, "") == networkingv1.PathTypeExact { // ImplementationSpecific is Prefix
				route.Match = lb.Exact
			}
			p.addRoute(v, route, path.Backend)
		}
	}
}

// addRoute keeps a route whose Service is missing, or whose access rules may be unreadable.
// It then answers 503, and does not fall to a wider route or to another tenant.
func (p *planner) addRoute(v *verdict, route lb.Route, backend networkingv1.IngressBackend) {
	where := route.Host + cmp.Or(route.Path, "/")
	if backend.Service == nil {
		p.reject(v, fmt.Errorf("%s leads to a resource, and only a Service can be balanced", where))
		return
	}
	route.Rules = v.settings.Service.Rules
	if err := (labels.Set{Service: lb.Service{Routes: []lb.Route{route}}}).Validate(); err != nil {
		p.reject(v, fmt.Errorf("%s: %w", where, err))
		return
	}
	key := v.Namespace + "/" + backend.Service.Name
	port := cmp.Or(backend.Service.Port.Name, strconv.Itoa(int(backend.Service.Port.Number)))
	name := v.Namespace + "." + backend.Service.Name + "." + port
	set := labels.Set{}
	readable := v.readable
	if s := p.services.get(key); s == nil {
		p.reject(v, fmt.Errorf("there is no Service %s", backend.Service.Name))
	} else if portName, err := portOf(s, port); err != nil {
		p.reject(v, err)
	} else if readable {
		set, readable = p.settings(v, "service "+key, s.Annotations)
		if readable {
			p.out.feed(name, target{key: key, port: portName, weight: set.Weight, backup: set.Backup})
		}
	}
	if !readable {
		name += ".rejected"
	}
	part := set.Service
	part.Name = name
	part.Routes = nil
	for _, route.Listener = range labels.OrAny(v.settings.Listeners) {
		if again, err := p.claim(route, v.Ingress); err != nil {
			p.reject(v, err)
		} else if !again {
			part.Routes = append(part.Routes, route)
		}
	}
	v.services = append(v.services, name)
	p.Add("the Service "+key, part)
}

type parsedSecret struct {
	pem   string
	hosts []string
	err   error
}

func (p *planner) parse(s *corev1.Secret) parsedSecret {
	version := string(s.UID) + s.ResourceVersion
	parsed, known := p.lastParsed[version]
	if !known {
		parsed.pem = string(s.Data[corev1.TLSCertKey]) + "\n" + string(s.Data[corev1.TLSPrivateKeyKey])
		bundle, err := certs.Parse(parsed.pem)
		parsed.hosts = bundle.Hosts
		parsed.err = err
	}
	p.parsed[version] = parsed
	return parsed
}

// addCertificate serves a Secret for the hosts that the Ingress lists, and that no
// other namespace had first, whatever other names are in its certificate.
func (p *planner) addCertificate(v *verdict, tls networkingv1.IngressTLS) {
	if tls.SecretName == "" { // the listener's own certificates serve
		return
	}
	key := v.Namespace + "/" + tls.SecretName
	parsed := parsedSecret{err: fmt.Errorf("there is none of type %s", corev1.SecretTypeTLS)}
	if s := p.secrets.get(key); s != nil {
		parsed = p.parse(s)
	}
	if parsed.err != nil {
		p.reject(v, fmt.Errorf("the Secret %s: %w", tls.SecretName, parsed.err))
	}
	wanted := tls.Hosts
	if len(wanted) == 0 {
		wanted = parsed.hosts
	}
	var hosts []string
	for _, host := range wanted {
		if holder := cmp.Or(p.hosts[host], v); holder.Namespace == v.Namespace {
			p.hosts[host] = holder
			hosts = append(hosts, host)
		} else {
			p.reject(v, fmt.Errorf("the certificate for %s comes from the Ingress %s", host, keyOf(holder)))
		}
	}
	// A malformed one is handed on all the same, so that its last good version stays.
	if parsed.pem == "" || len(hosts) == 0 && parsed.err == nil {
		return
	}
	if i := slices.IndexFunc(p.Certificates, func(c lb.Certificate) bool { return c.Name == key }); i >= 0 {
		p.Certificates[i].Hosts = slices.Compact(slices.Sorted(slices.Values(append(p.Certificates[i].Hosts, hosts...))))
	} else {
		p.Certificates = append(p.Certificates, lb.Certificate{Name: key, PEM: parsed.pem, Hosts: hosts})
	}
}
