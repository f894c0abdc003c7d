package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/lbctl/lbctl/internal/kube/nginx"
	"github.com/lbctl/lbctl/lb"
)

// This file finds the pods behind a host's name, in an ExternalName or an auth-url.

// inCluster matches the name of a Service.
var inCluster = regexp.MustCompile(`^([^.]+)\.([^.]+)\.svc(\.cluster\.local)?\.?$`)

// followName is findPort, but goes on to the Service that an ExternalName names.
// For a name outside the cluster it returns the ExternalName itself, and a port that has its number for a name.
func (d *draft) followName(namespace, name, wanted string) (*corev1.Service, corev1.ServicePort, error) {
	s, port, err := d.findPort(namespace, name, wanted)
	if s == nil || s.Spec.Type != corev1.ServiceTypeExternalName {
		return s, port, err
	}
	for _, p := range s.Spec.Ports {
		if p.Name == wanted || fmt.Sprint(p.Port) == wanted {
			wanted = fmt.Sprint(cmp.Or(p.TargetPort.IntVal, p.Port))
			break
		}
	}
	host := strings.ToLower(s.Spec.ExternalName)
	ip, _ := netip.ParseAddr(host)
	_, notNumber := strconv.Atoi(wanted)
	switch inside := inCluster.FindStringSubmatch(host); {
	case len(s.Annotations) > 0 && d.isRestricted(s):
		err = errors.New("restrictions belong on the Ingress, and not on a Service of type ExternalName")
	case inside != nil:
		return d.findPort(inside[2], inside[1], wanted)
	case !d.ExternalNames:
		err = fmt.Errorf("%.300s is outside the cluster, which needs external_names, or the chart's externalNames", host)
	case strings.TrimSuffix(host, ".") == "localhost" || ip.IsValid() && !ip.IsGlobalUnicast():
		err = fmt.Errorf("%.300s would be lbctl's own pod or node", host)
	case notNumber != nil:
		err = fmt.Errorf("the Service %s has no port %.60q", name, wanted)
	default:
		return s, corev1.ServicePort{Name: wanted}, nil
	}
	return s, port, err
}

func (d *draft) isRestricted(s *corev1.Service) bool {
	set, readable := d.Settings("service "+keyOf(s), s.Annotations)
	return !readable || set.Service.Restricts()
}

// verifierFor fits an auth-url to a path. One that names a Service, or a path of its own host, goes straight to the pods.
func (d *draft) verifierFor(p *path, auth lb.ForwardAuth) (*lb.ForwardAuth, error) {
	isOwnHost := strings.Contains(auth.URL, "://"+nginx.RuleHost+"/")
	auth.URL = strings.ReplaceAll(auth.URL, nginx.RuleHost, cmp.Or(p.site.host, "*"))
	u, err := url.Parse(auth.URL)
	if err != nil {
		return nil, errors.New("auth-url is no URL")
	}
	name := inCluster.FindStringSubmatch(u.Hostname())
	switch login := p.site.plainPathFor(u.Path); {
	case login != nil && (isOwnHost || u.Host == p.site.host):
		_, auth.Service = d.backendFor(login.entry, login.entry.Namespace, *login.Backend.Service, login.entry.nginx.Backend)
	case strings.HasPrefix(u.Host, "*"):
		return nil, errors.New("$host in auth-url needs a rule with one host, or an open path of that host to lead to")
	case name != nil && u.Scheme == "http":
		port, _ := strconv.ParseInt(cmp.Or(u.Port(), "80"), 10, 32)
		ref := networkingv1.IngressServiceBackend{Name: name[1], Port: networkingv1.ServiceBackendPort{Number: int32(port)}}
		if _, _, err := d.findPort(name[2], ref.Name, fmt.Sprint(port)); err == nil {
			_, auth.Service = d.backendFor(p.entry, name[2], ref, lb.Service{})
		}
	case u.Scheme == "https":
		d.differs(p.entry, nginx.Prefix+"auth-url", "its certificate is verified, against the system's authorities")
	}
	if auth.Service != "" {
		auth.Path, auth.URL = u.RequestURI(), ""
	}
	return &auth, nil
}

// plainPathFor returns the path that takes a request, if that passes it on to its pods as it is, or else nil.
func (s *site) plainPathFor(request string) (longest *path) {
	for _, p := range s.paths {
		front := strings.TrimSuffix(p.Path, "/")
		takes := request == p.Path || strings.HasPrefix(request, front+"/") && !p.is(networkingv1.PathTypeExact)
		if p.entry.nginx.Canary == nil && (takes || special.MatchString(p.Path) && strings.HasPrefix(request, p.front())) &&
			(longest == nil || len(p.Path) > len(longest.Path)) {
			longest = p
		}
	}
	if longest == nil || longest.Backend.Service == nil || special.MatchString(longest.Path) {
		return nil
	}
	e := longest.entry
	rules, _ := e.rules()
	if e.closed || e.nginx.Rewrite != "" || rules.Answers() || rules.ForwardAuth != nil || rules.BasicAuth != nil {
		return nil
	}
	return longest
}
