package gateway

import (
	"cmp"
	"slices"

	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/lbctl/lbctl/lb"
)

type policy struct {
	*v1.BackendTLSPolicy
	// tls is nil if it cannot be followed.
	tls                 *lb.EndpointTLS
	refused, unresolved *fault
}

// A policyUse says that a route of a Gateway leads to a policy's target.
type policyUse struct {
	policy  *policy
	gateway *gateway
}

func (t *translator) readPolicies() {
	for _, object := range oldestFirst(t.Policies) {
		p := &policy{BackendTLSPolicy: object}
		t.readValidation(p)
		t.policies[p.UID] = p
		for _, ref := range p.Spec.TargetRefs {
			if ref.Group == "" && ref.Kind == "Service" {
				key := p.Namespace + "/" + string(ref.Name) + "/" + text(ref.SectionName, "")
				t.byService[key] = append(t.byService[key], p)
				if first := t.byService[key][0]; first != p {
					p.refused = faultf(v1.PolicyReasonConflicted, "the older policy %s has the Service %s", first.Name, ref.Name)
				}
			}
		}
	}
}

func (t *translator) readValidation(p *policy) {
	v := p.Spec.Validation
	tls := &lb.EndpointTLS{ServerName: string(v.Hostname)}
	for _, ref := range v.CACertificateRefs {
		local := v1.ObjectReference{Group: ref.Group, Kind: ref.Kind, Name: ref.Name}
		pem, bad := t.authorities(p, "BackendTLSPolicy", local, string(v1.BackendTLSPolicyReasonInvalidKind))
		tls.CA += pem
		p.unresolved = cmp.Or(p.unresolved, bad)
	}
	isHostname := func(name v1.SubjectAltName) bool { return string(name.Hostname) == tls.ServerName }
	switch {
	case p.unresolved != nil && tls.CA == "":
		p.refused = faultf(v1.BackendTLSPolicyReasonNoValidCACertificate, "%s", p.unresolved.message)
	case len(v.SubjectAltNames) > 0 && !slices.ContainsFunc(v.SubjectAltNames, isHostname):
		p.refused = faultf(v1.PolicyReasonInvalid, "HAProxy can verify only the hostname, and subjectAltNames lacks it")
	case p.unresolved == nil:
		p.tls = tls
	}
}

// policyFor returns the oldest for a port, or else for its whole Service, or nil. It notes that they bear on a Gateway.
func (t *translator) policyFor(target Target, g *gateway) *policy {
	all := slices.Concat(t.byService[target.Key+"/"+target.Port], t.byService[target.Key+"/"])
	for _, p := range all {
		t.uses[policyUse{policy: p, gateway: g}] = true
	}
	return cmp.Or(all...)
}
