package ingress

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lbctl/lbctl/internal/kube/nginx"
	"github.com/lbctl/lbctl/internal/set"
)

// findAliases reads server-alias, which gives another name to all of a host's paths. One that a rule names is no alias.
func (d *draft) findAliases(objects []metav1.Object) {
	d.aliases = map[string][]string{}
	var named set.Set[string]
	var aliased []*networkingv1.Ingress
	for _, o := range objects {
		if i, isIngress := o.(*networkingv1.Ingress); isIngress && len(i.Spec.Rules) > 0 {
			for _, rule := range i.Spec.Rules {
				named.Add(strings.ToLower(rule.Host))
			}
			aliased = append(aliased, i)
		}
	}
	slices.SortFunc(aliased, func(a, b *networkingv1.Ingress) int { return strings.Compare(keyOf(a), keyOf(b)) })
	for _, i := range aliased {
		host := i.Spec.Rules[0].Host
		for _, alias := range nginx.Aliases(i.Annotations) {
			d.reachFor(alias)
			if key := i.Namespace + "/" + host; host != "" && !named.Has(alias) && !slices.Contains(d.aliases[key], alias) {
				d.aliases[key] = append(d.aliases[key], alias)
			}
		}
	}
}

// rulesOf returns an Ingress's rules, and a copy of each for each alias of its host.
func (d *draft) rulesOf(e *entry) []networkingv1.IngressRule {
	rules := slices.Clip(e.Spec.Rules)
	for _, rule := range e.Spec.Rules {
		for _, alias := range d.aliases[e.Namespace+"/"+rule.Host] {
			rules = append(rules, networkingv1.IngressRule{Host: alias, IngressRuleValue: rule.IngressRuleValue})
		}
	}
	return rules
}
