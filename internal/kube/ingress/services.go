package ingress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/lb"
)

// readService reports whether one opts in by itself, and returns its annotations.
func (d *draft) readService(s *corev1.Service) (labels.Set, bool) {
	if !labels.Any(s.Annotations) {
		return labels.Set{}, false
	}
	set, _ := d.Settings("service "+keyOf(s), s.Annotations)
	if set.Service.Name == "" {
		return set, false
	}
	set.Service.Name = s.Namespace + "." + set.Service.Name // so that no tenant can join another's
	return set, true
}

// surveyService returns a Service's annotations less the routes that it may not have.
func (d *draft) surveyService(s *corev1.Service, set labels.Set) labels.Set {
	set.Service.Routes = slices.DeleteFunc(slices.Clone(set.Service.Routes), func(r lb.Route) bool {
		_, err := d.siteFor(r.Host, tenant{namespace: s.Namespace})
		if err = cmp.Or(err, d.checkListeners(r.Listener)); err != nil {
			d.Fault(set.Service.Name, s.Name, err)
		}
		return err != nil
	})
	return set
}

func (d *draft) addService(s *corev1.Service, set labels.Set) {
	part := WithCookieKey(set.Service, s)
	part.Routes = nil
	for _, route := range set.Service.Routes {
		site := d.sites[strings.ToLower(route.Host)]
		if site.certAsker != nil {
			route.Listener = verifyingName(site.certAsker)
		}
		if site.closer != nil {
			d.Fault(part.Name, s.Name, fmt.Errorf("the Ingress %s restricts all of %s", keyOf(site.closer), site.host))
			continue
		}
		if _, err := d.claim(route, s); err != nil {
			d.Fault(part.Name, s.Name, fmt.Errorf("%s%s: %w", route.Host, cmp.Or(route.Path, "/"), err))
			continue
		}
		if d.Dated {
			route.Created = s.CreationTimestamp.UTC()
		}
		part.Routes = append(part.Routes, route)
		d.placed = append(d.placed, placed{Route: route, service: lb.Service{Name: part.Name}, namespace: s.Namespace})
	}
	d.Add("the Service "+keyOf(s), part)

	port, err := portOf(s, set.Port)
	if err != nil {
		d.Fault(part.Name, s.Name, err)
		return
	}
	d.feed(part.Name, Target{Key: keyOf(s), Port: port.Name, Weight: set.Weight, Backup: set.Backup})
}
