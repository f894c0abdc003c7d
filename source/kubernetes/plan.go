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

	"github.com/lbctl/lbctl/internal/labels"
	"github.com/lbctl/lbctl/internal/roster"
)

// A cluster has the objects from which plans are made.
type cluster struct {
	Options
	services  store[*corev1.Service]
	secrets   store[*corev1.Secret]
	ingresses store[*networkingv1.Ingress]
	// last is what the last planner remembered.
	last struct {
		*roster.Roster
		parsed map[string]parsedSecret
	}
}

// A planner makes one plan. It takes the objects oldest first, so that a newcomer can take nothing from them.
type planner struct {
	*cluster
	*roster.Roster
	out plan
	// routes and hosts say which Ingress has each route, and each host's certificate.
	routes map[[2]string]*verdict
	hosts  map[string]*verdict
	// parsed caches, by UID and version, what Secrets were found to hold.
	parsed map[string]parsedSecret
}

func keyOf(o metav1.Object) string { return o.GetNamespace() + "/" + o.GetName() }

func oldestFirst[T object](list []T) []T {
	slices.SortFunc(list, func(a, b T) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(keyOf(a), keyOf(b)))
	})
	return list
}

// plan also tells w what became of each Ingress.
func (c *cluster) plan(w *writer) plan {
	p := planner{cluster: c, Roster: c.last.Roster.Next(), routes: map[[2]string]*verdict{}, hosts: map[string]*verdict{}, parsed: map[string]parsedSecret{}}
	verdicts := p.addIngresses(oldestFirst(c.ingresses.all()))
	for _, s := range oldestFirst(c.services.all()) {
		p.addService(s)
	}
	if err := w.trouble(); err != nil {
		p.Fault("", "ingress status", err)
	}
	trustReadiness(p.Roster)
	w.decide(verdicts)
	p.out.Snapshot, c.last.Roster, c.last.parsed = p.Snapshot, p.Roster, p.parsed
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
