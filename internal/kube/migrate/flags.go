package migrate

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/nginx"
)

// This file carries over how ingress-nginx is run: its flags, and the Service in front of it.

func (in *Input) takeFlags(c controller, v *Values, ingresses []*networkingv1.Ingress) (findings []finding.Finding) {
	sayIf := func(holds bool, flag string, verdict finding.Verdict, detail string) {
		if holds {
			findings = append(findings, finding.Finding{Subject: flag, Verdict: verdict, Detail: detail})
		}
	}
	say := func(flag string, verdict finding.Verdict, detail string) {
		sayIf(c.flags[flag] != "", flag, verdict, detail)
	}

	v.DefaultCertificate, v.Namespaces = c.flags["--default-ssl-certificate"], strings.Fields(c.flags["--watch-namespace"])
	say("--watch-namespace", finding.Carried, "no Ingress of another namespace is served")
	say("--watch-namespace-selector", finding.Refused, "lbctl would serve every namespace: list the right ones in namespaces")
	say("--default-backend-service", finding.Differs, "lbctl answers 404 by itself, unless an Ingress has a defaultBackend")

	const prefix, unclassed, through = "--annotations-prefix", "--watch-ingress-without-class", "--enable-ssl-passthrough"
	sayIf(c.flags[prefix] != "" && c.flags[prefix]+"/" != nginx.Prefix, prefix, finding.Breaks,
		"lbctl reads only the annotations that begin with "+nginx.Prefix)
	sayIf(c.flags[unclassed] == "true" && ingress.ClassOf(ingresses[0]) == "" &&
		in.defaultClass() == "", unclassed, finding.Breaks,
		"lbctl serves an Ingress with no class only if its IngressClass is marked as the default")
	passes := func(i *networkingv1.Ingress) bool { return i.Annotations[nginx.Prefix+"ssl-passthrough"] == "true" }
	sayIf(c.flags != nil && c.flags[through] != "true" && slices.ContainsFunc(ingresses, passes), through, finding.Breaks,
		"it is off, so ingress-nginx ignores ssl-passthrough, which lbctl would honour: delete that annotation")
	return findings
}

var (
	// bookkeeping matches the annotations of tools, and exclusive those that claim what two balancers cannot both have.
	bookkeeping = regexp.MustCompile(`^(meta\.helm\.sh|kubectl\.kubernetes\.io|argocd\.argoproj\.io)/|neg-status|ip-allocated`)
	exclusive   = regexp.MustCompile(`(?i)^external-dns|load-?balancer-?(ips?|ipv[46]|name|id|hostname)$|eip-alloc|` +
		`ipv4-addresses|pip-name|dns-label`)
)

// takeService copies what may keep the balancer in front private, or tell it how to speak to the pods.
func (in *Input) takeService(c controller, v *Values) (findings []finding.Finding) {
	var found []*corev1.Service
	for _, s := range in.services {
		selects := len(s.Spec.Selector) > 0 && labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(c.pods))
		isOurs := selects || c.pods == nil && s.Labels[nameLabel] == "ingress-nginx"
		isKnown := slices.ContainsFunc(found, func(other *corev1.Service) bool { return other.Name == s.Name })
		takesHTTP := slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == 80 || p.Port == 443 })
		if s.Namespace == c.namespace && isOurs && !isKnown && takesHTTP && !strings.HasSuffix(s.Name, "-admission") {
			found = append(found, s)
		}
	}
	if len(found) != 1 {
		const detail = "none was found, or several: give the chart's service the ranges and annotations of ingress-nginx's"
		if c.configMap != "" {
			findings = append(findings, finding.Finding{Subject: "its Service", Verdict: finding.Doubtful, Detail: detail})
		}
		return findings
	}

	s := found[0]
	v.Service.Type = string(cmp.Or(s.Spec.Type, corev1.ServiceTypeClusterIP))
	v.Service.LoadBalancerClass = ptr.Deref(s.Spec.LoadBalancerClass, "")
	v.Service.LoadBalancerSourceRanges = s.Spec.LoadBalancerSourceRanges
	v.Service.Annotations = map[string]string{}
	findings = append(findings, finding.Finding{Subject: "the Service " + s.Name, Verdict: finding.Carried})
	for _, key := range slices.Sorted(maps.Keys(s.Annotations)) {
		switch {
		case bookkeeping.MatchString(key):
		case exclusive.MatchString(key):
			const detail = "it is left out, since two balancers cannot share it: move it when you move the traffic"
			findings = append(findings, finding.Finding{Subject: key, Verdict: finding.Differs, Detail: detail})
		default:
			v.Service.Annotations[key] = s.Annotations[key]
		}
	}
	return findings
}
