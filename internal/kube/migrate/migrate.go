// Package migrate says what would become of Ingresses if they moved to lbctl. It changes nothing.
package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/nginx"
	"github.com/lbctl/lbctl/lb"
)

// Kind is that of the object that a report is on.
type Kind string

// The kinds. A ConfigMap stands for a whole install of ingress-nginx.
const (
	Ingress   Kind = "Ingress"
	ConfigMap Kind = "ConfigMap"
)

// Report is on one object.
type Report struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Class     string `json:"class"`
	// Verdict is what [finding.Overall] gives.
	Verdict  finding.Verdict   `json:"verdict"`
	Findings []finding.Finding `json:"findings"`
	// SharedHosts has each of its hosts that other namespaces want too, with all those namespaces. The first has the host.
	SharedHosts map[string][]string `json:"shared_hosts,omitempty"`
	// Values is set for a ConfigMap.
	Values *Values `json:"values,omitempty"`
}

// listeners has the chart's listeners, with passthrough set.
var listeners = []lb.Listener{{Name: "web"}, {Name: "tls", Protocol: lb.SNI}, {Name: "secure", Protocol: lb.HTTPS}}

// Review plans each class as the controller itself would. It returns a report on each Ingress,
// and one on the install of ingress-nginx for each class that seems to be its.
func (in *Input) Review() (ingresses, installs []Report, err error) {
	controllers := in.controllers()
	byClass := map[string][]*networkingv1.Ingress{}
	for _, i := range in.ingresses {
		byClass[ingress.ClassOf(i)] = append(byClass[ingress.ClassOf(i)], i)
	}
	for _, class := range slices.Sorted(maps.Keys(byClass)) {
		options := ingress.Options{Class: class, Listeners: listeners}
		own := slices.DeleteFunc(slices.Clone(controllers), func(c controller) bool {
			return in.ConfigMap == "" && !in.serves(c, class)
		})
		isNamed := len(own) > 0 && (own[0].flags != nil || in.ConfigMap != "") ||
			in.classes[class] != nil && strings.Contains(in.classes[class].Spec.Controller, "ingress-nginx")
		if isNamed || class == "" || strings.Contains(class, "nginx") || slices.ContainsFunc(byClass[class], speaksNginx) {
			if len(own) > 1 {
				return nil, nil, fmt.Errorf("both %s and %s may be ingress-nginx's ConfigMap: name one with --configmap",
					own[0].configMap, own[1].configMap)
			}
			install := in.reviewController(append(own, controller{})[0], class, byClass[class])
			installs = append(installs, install)
			options.NginxDefaults, options.NginxConfig = true, soundPart(install)
		}
		ingresses = append(ingresses, in.reviewClass(byClass[class], options)...)
	}
	slices.SortFunc(ingresses, func(a, b Report) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return ingresses, installs, nil
}

func speaksNginx(i *networkingv1.Ingress) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(i.Annotations)), func(key string) bool {
		return strings.HasPrefix(key, nginx.Prefix)
	})
}

// soundPart leaves out the keys that an install's own report refuses, so that not every Ingress repeats them.
func soundPart(install Report) map[string]string {
	config := maps.Clone(install.Values.NginxConfig)
	for _, f := range install.Findings {
		if f.Verdict.Fails() {
			delete(config, f.Subject)
		}
	}
	return config
}

func (in *Input) reviewClass(ingresses []*networkingv1.Ingress, options ingress.Options) (reports []Report) {
	services := map[string]*corev1.Service{}
	for _, s := range in.services {
		services[s.Namespace+"/"+s.Name] = s
	}
	plan := new(ingress.Planner).Plan(ingress.Objects{
		Ingresses: ingresses,
		Services:  slices.Collect(maps.Values(services)),
		Service:   func(key string) *corev1.Service { return services[key] },
		Secret:    func(key string) *corev1.Secret { return in.secrets[key] },
		Partial:   in.partial,
	}, options)
	for _, r := range plan.Results {
		report := Report{Kind: Ingress, Namespace: r.Namespace, Name: r.Name, Class: options.Class}
		report.Findings = append([]finding.Finding{}, r.Findings...)
		if in.repeated.Has(r.Namespace + "/" + r.Name) {
			const detail = "the input has several versions of it, and only the last is judged"
			report.Findings = append(report.Findings, finding.Finding{Subject: r.Name, Verdict: finding.Doubtful, Detail: detail})
		}
		report.Verdict = finding.Overall(report.Findings)
		report.SharedHosts = sharedBy(r.Ingress, plan.Shared)
		reports = append(reports, report)
	}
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
