package gateway

import (
	"crypto/tls"
	"crypto/x509"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/apis/v1beta1"
)

// AuthoritiesKey is the key of the certificates in a ConfigMap.
const AuthoritiesKey = "ca.crt"

// follow returns the key of what an object refers to, which is of the core group. In another namespace, that needs a grant.
func (t *translator) follow(
	from metav1.Object, fromKind, kind string, namespace *v1.Namespace, name v1.ObjectName,
) (string, *fault) {
	home := text(namespace, from.GetNamespace())
	isFrom := func(f v1.ReferenceGrantFrom) bool {
		return f.Group == v1.GroupName && string(f.Kind) == fromKind && string(f.Namespace) == from.GetNamespace()
	}
	isTo := func(to v1.ReferenceGrantTo) bool {
		return to.Group == "" && string(to.Kind) == kind && (to.Name == nil || *to.Name == name)
	}
	grants := func(g *v1beta1.ReferenceGrant) bool {
		return g.Namespace == home && slices.ContainsFunc(g.Spec.From, isFrom) && slices.ContainsFunc(g.Spec.To, isTo)
	}
	key := home + "/" + string(name)
	if home != from.GetNamespace() && !slices.ContainsFunc(t.Grants, grants) {
		return "", faultf(v1.RouteReasonRefNotPermitted, "no ReferenceGrant lets it use the %s %s", kind, key)
	}
	return key, nil
}

type keyPair struct {
	key, pem string
	hosts    []string
}

// keyPair reads a Secret. It takes the reason to give if that is not sound.
func (t *translator) keyPair(from *parent, ref v1.SecretObjectReference, invalid string) (keyPair, *fault) {
	if text(ref.Group, "") != "" || text(ref.Kind, "Secret") != "Secret" {
		return keyPair{}, faultf(invalid, "%s is not a Secret", ref.Name)
	}
	key, denied := t.follow(from, from.kind, "Secret", ref.Namespace, ref.Name)
	if denied != nil {
		return keyPair{}, denied
	}
	secret := t.Secret(key)
	if secret == nil {
		return keyPair{}, faultf(invalid, "there is no Secret %s", key)
	}
	chain, private := secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]
	parsed, err := tls.X509KeyPair(chain, private)
	if err != nil {
		return keyPair{}, faultf(invalid, "the Secret %s: %v", key, err)
	}
	return keyPair{key: key, pem: string(chain) + "\n" + string(private), hosts: parsed.Leaf.DNSNames}, nil
}

// authorities reads a ConfigMap. It takes the reason to give for a reference to another kind.
func (t *translator) authorities(from metav1.Object, fromKind string, ref v1.ObjectReference, badKind string) (string, *fault) {
	if ref.Group != "" || ref.Kind != "ConfigMap" {
		return "", faultf(badKind, "%s is not a ConfigMap", ref.Name)
	}
	key, denied := t.follow(from, fromKind, "ConfigMap", ref.Namespace, ref.Name)
	if denied != nil {
		return "", denied
	}
	found := t.ConfigMap(key)
	if found == nil || !x509.NewCertPool().AppendCertsFromPEM([]byte(found.Data[AuthoritiesKey])) {
		return "", faultf(v1.ListenerReasonInvalidCACertificateRef,
			"no ConfigMap %s has a certificate in %s", key, AuthoritiesKey)
	}
	return found.Data[AuthoritiesKey] + "\n", nil
}
