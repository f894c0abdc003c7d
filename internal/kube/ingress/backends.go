package ingress

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/kube/nginx"
	"github.com/lbctl/lbctl/lb"
)

// All the routes to one port of a Service lie on one service, its home, however they name the port. So that knows of
// all their restrictions, and can keep a disguised path from getting around them. The home has the settings that its
// oldest Ingress wants. A route that wants others is split to a variant.

// backendFor returns the home for a reference, and the name of the service that has the wanted settings.
func (d *draft) backendFor(
	e *entry, namespace string, ref networkingv1.IngressServiceBackend, wanted lb.Service,
) (home lb.Service, name string) {
	written := cmp.Or(ref.Port.Name, strconv.Itoa(int(ref.Port.Number)))
	name = namespace + "." + ref.Name + "." + written
	if wanted.Protocol == lb.TCP {
		name += "_tcp"
	}
	service, port, err := d.followName(namespace, ref.Name, written)
	if err != nil {
		if service != nil || !d.Partial {
			d.reject(e, "backend "+ref.Name, err)
		}
		return lb.Service{Name: name, Protocol: wanted.Protocol}, name
	}
	set, readable := d.serviceSettings(e, service)
	if !readable {
		return lb.Service{Name: name + ".rejected", Protocol: wanted.Protocol}, name + ".rejected"
	}

	s := settingsFor(set.Service, service, port, wanted)
	key := homeKey{service: namespace + "/" + ref.Name, port: port.Name, isTCP: wanted.Protocol == lb.TCP}
	s.Name = cmp.Or(d.homes[key].Name, name)
	if _, known := d.homes[key]; !known {
		d.homes[key] = s
	}
	home = d.homes[key]
	if !reflect.DeepEqual(s, home) {
		settings, _ := json.Marshal(s) // strings and numbers always encode
		s.Name += fmt.Sprintf(".%.6x", sha256.Sum256(settings))
		e.Services = append(e.Services, s.Name)
	}
	d.Add("the Service "+key.service, s)
	if outside := service.Spec.ExternalName; service.Spec.Type == corev1.ServiceTypeExternalName {
		d.Named(s.Name).Endpoints = []lb.Endpoint{{ID: "external", Address: net.JoinHostPort(outside, port.Name)}}
	} else {
		d.feed(s.Name, Target{Key: keyOf(service), Port: port.Name, Weight: set.Weight, Backup: set.Backup})
	}
	return home, s.Name
}

// withFallback returns the name of a variant of a service, which has the pods of an Ingress's default-backend as backups.
func (d *draft) withFallback(e *entry, name string) string {
	fallback := d.Service(e.Namespace + "/" + e.nginx.Fallback)
	if fallback == nil || len(fallback.Spec.Ports) == 0 || len(d.targets[name]) == 0 {
		if !d.Partial {
			d.warn(e, nginx.Prefix+"default-backend", "it, or the Service that it stands in for, has no port with pods")
		}
		return name
	}
	if set, readable := d.serviceSettings(e, fallback); !readable || set.Service.Restricts() {
		d.warn(e, nginx.Prefix+"default-backend", "it is left out, since that Service has restrictions of its own")
		return name
	}
	variant := *d.Named(name)
	variant.Routes = nil
	variant.Name += fmt.Sprintf(".%.6x", sha256.Sum256([]byte(fallback.Name)))
	d.Add("the Service "+keyOf(fallback), variant)
	e.Services = append(e.Services, variant.Name)
	d.feed(variant.Name, d.targets[name][0])
	d.feed(variant.Name, Target{Key: keyOf(fallback), Port: fallback.Spec.Ports[0].Name, Backup: true})
	return variant.Name
}

type homeKey struct {
	service, port string
	isTCP         bool
}

func (d *draft) feed(service string, t Target) {
	if !slices.Contains(d.targets[service], t) {
		d.targets[service] = append(d.targets[service], t)
	}
}

// serviceSettings reports false if a Service has a restriction that cannot be enforced, in any dialect.
func (d *draft) serviceSettings(e *entry, s *corev1.Service) (labels.Set, bool) {
	set, readable := d.settings(e, "service "+keyOf(s), s.Annotations)
	for _, key := range slices.Sorted(maps.Keys(s.Annotations)) {
		if f, found := nginx.JudgeForService(key, s.Annotations[key]); found && d.Annotations[key] == nil {
			f.Subject = key + " of the Service " + s.Name
			d.find(e, f)
			readable = false
		}
	}
	return set, readable
}

// settingsFor lays the settings that an Ingress wants over a Service's annotations, and both over its port's appProtocol.
func settingsFor(s lb.Service, service *corev1.Service, port corev1.ServicePort, wanted lb.Service) lb.Service {
	s.Routes = nil
	if wanted.Protocol == lb.TCP {
		return lb.Service{Protocol: lb.TCP, Rules: s.Rules, SendProxy: s.SendProxy}
	}
	if s.Protocol == "" && s.TLS == nil && wanted.Protocol == "" {
		switch strings.ToLower(ptr.Deref(port.AppProtocol, "")) {
		case "kubernetes.io/h2c", "h2c", "grpc":
			s.Protocol = lb.HTTP2
		case "https", "kubernetes.io/wss":
			s.TLS = &lb.EndpointTLS{Insecure: true}
		}
	}
	wanted.Name, wanted.Routes, wanted.Endpoints = "", nil, nil
	if s.TLS != nil && wanted.TLS != nil && wanted.TLS.Insecure { // the Service's own may verify
		wanted.TLS = nil
	}
	overlay(reflect.ValueOf(&s).Elem(), reflect.ValueOf(wanted))
	return WithCookieKey(s, service)
}

// WithCookieKey has a sticky cookie go by its Service, so that all replicas agree on where it leads, and their successors too.
func WithCookieKey(s lb.Service, service metav1.Object) lb.Service {
	if s.Sticky.Cookie != "" {
		s.Sticky.Secret = cmp.Or(s.Sticky.Secret, string(service.GetUID()))
	}
	return s
}

// overlay copies the fields of a struct that are set.
func overlay(under, over reflect.Value) {
	for field, value := range over.Fields() {
		if value.Kind() == reflect.Struct {
			overlay(under.FieldByIndex(field.Index), value)
		} else if !value.IsZero() {
			under.FieldByIndex(field.Index).Set(value)
		}
	}
}

// findPort returns a Service, if it exists, and its port that has the given name or number.
func (d *draft) findPort(namespace, name, wanted string) (*corev1.Service, corev1.ServicePort, error) {
	s := d.Service(namespace + "/" + name)
	if s == nil {
		return nil, corev1.ServicePort{}, fmt.Errorf("there is no Service %s", name)
	}
	port, err := portOf(s, wanted)
	return s, port, err
}

// portOf returns the Service's port that has a name or a number, or with neither of its only one.
func portOf(s *corev1.Service, wanted string) (none corev1.ServicePort, err error) {
	if s.Spec.Type == corev1.ServiceTypeExternalName {
		return none, errors.New("a Service of type ExternalName has no pods to balance")
	}
	var ports []corev1.ServicePort
	for _, p := range s.Spec.Ports {
		if cmp.Or(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
			ports = append(ports, p)
		}
	}
	if wanted == "" && len(ports) == 1 {
		return ports[0], nil
	}

	var candidates []string
	for _, p := range ports {
		number := strconv.Itoa(int(p.Port))
		if wanted != "" && (wanted == p.Name || wanted == number) {
			return p, nil
		}
		candidates = append(candidates, strings.TrimSpace(p.Name+" "+number))
	}
	list := strings.Join(candidates, ", ")
	if wanted == "" && len(ports) > 1 {
		return none, fmt.Errorf("the Service %s has the ports %s: choose one with lbctl.port", s.Name, list)
	}
	return none, fmt.Errorf("the Service %s has no TCP port %.60q: it has %s", s.Name, wanted, cmp.Or(list, "none"))
}
