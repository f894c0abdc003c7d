// Package migrate says what would become of Ingresses if they moved to lbctl. It changes nothing.
package migrate

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/lb"
)

// Input is the objects to judge.
type Input struct {
	Ingresses []*networkingv1.Ingress
	Services  []*corev1.Service
	// Secrets are by "namespace/name".
	Secrets map[string]*corev1.Secret
	// Partial says that a Service or Secret that is not here may exist all the same.
	Partial bool
}

// Report is on one Ingress.
type Report struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Class     string `json:"class"`
	// Verdict is refused if any finding is, carried if all are, and otherwise differs.
	Verdict  finding.Verdict   `json:"verdict"`
	Findings []finding.Finding `json:"findings"`
	// SharedHosts has each of its hosts that other namespaces want too, with all those namespaces. The first has the host.
	SharedHosts map[string][]string `json:"shared_hosts,omitempty"`
}

// listeners has the chart's listeners, with passthrough set.
var listeners = []lb.Listener{{Name: "web"}, {Name: "tls", Protocol: lb.SNI}, {Name: "secure", Protocol: lb.HTTPS}}

// Review plans each class as the controller itself would, with ingress-nginx's defaults.
func Review(in Input) []Report {
	var classes []string
	for _, i := range in.Ingresses {
		classes = append(classes, ingress.ClassOf(i))
	}
	slices.Sort(classes)

	services := map[string]*corev1.Service{}
	for _, s := range in.Services {
		services[s.Namespace+"/"+s.Name] = s
	}
	objects := ingress.Objects{
		Ingresses: in.Ingresses,
		Services:  in.Services,
		Service:   func(key string) *corev1.Service { return services[key] },
		Secret:    func(key string) *corev1.Secret { return in.Secrets[key] },
		Partial:   in.Partial,
	}
	reports := []Report{}
	for _, class := range slices.Compact(classes) {
		plan := new(ingress.Planner).Plan(objects, ingress.Options{Class: class, Listeners: listeners, NginxDefaults: true})
		for _, r := range plan.Results {
			findings := append([]finding.Finding{}, r.Findings...)
			report := Report{Namespace: r.Namespace, Name: r.Name, Class: class, Verdict: finding.Overall(findings), Findings: findings}
			report.SharedHosts = sharedBy(r.Ingress, plan.Shared)
			reports = append(reports, report)
		}
	}
	slices.SortFunc(reports, func(a, b Report) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return reports
}

func sharedBy(i *networkingv1.Ingress, shared map[string][]string) map[string][]string {
	own := map[string][]string{}
	for _, rule := range i.Spec.Rules {
		if host := strings.ToLower(rule.Host); shared[host] != nil {
			own[host] = shared[host]
		}
	}
	return own
}
