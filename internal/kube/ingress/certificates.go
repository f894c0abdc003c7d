package ingress

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/lb"
)

type parsedSecret struct {
	pem   string
	hosts []string
	err   error
}

func (d *draft) parse(s *corev1.Secret) parsedSecret {
	version := string(s.UID) + s.ResourceVersion
	parsed, known := d.lastParsed[version]
	if !known || s.UID == "" {
		parsed.pem = string(s.Data[corev1.TLSCertKey]) + "\n" + string(s.Data[corev1.TLSPrivateKeyKey])
		bundle, err := certs.Parse(parsed.pem)
		parsed.hosts = bundle.Hosts
		parsed.err = err
	}
	d.parsed[version] = parsed
	return parsed
}

// addCertificate serves a Secret for the hosts that the Ingress lists, and that no
// other namespace had first, whatever other names are in its certificate.
func (d *draft) addCertificate(e *entry, tls networkingv1.IngressTLS) {
	if tls.SecretName == "" { // the default certificate serves, or the listener's own
		return
	}
	key := e.Namespace + "/" + tls.SecretName
	parsed := parsedSecret{err: errors.New("it does not exist")}
	if s := d.Secret(key); s != nil {
		parsed = d.parse(s)
	} else if d.Partial {
		return
	}
	if parsed.err != nil {
		subject := "the Secret " + tls.SecretName
		if len(tls.Hosts) > 0 {
			subject += ", for " + prose.Few(slices.Values(tls.Hosts))
		}
		d.reject(e, subject, parsed.err)
	}

	wanted := tls.Hosts
	if len(wanted) == 0 {
		wanted = parsed.hosts
	}
	if len(tls.Hosts) > 0 {
		wanted = slices.Concat(wanted, d.unlistedHosts(e, parsed.hosts))
	}
	var hosts []string
	for _, host := range wanted {
		d.reachFor(host)
		if rival := d.rivalFor(host, tenant{namespace: e.Namespace}); rival != nil {
			d.reject(e, "tls", rival.withheld())
			continue
		}
		if err := d.certify(host, e); err != nil {
			d.reject(e, "tls", err)
			continue
		}
		hosts = append(hosts, host)
	}

	// A malformed one is handed on all the same, so that its last good version stays.
	if parsed.pem == "" || len(hosts) == 0 && parsed.err == nil {
		return
	}
	i := slices.IndexFunc(d.Certificates, func(c lb.Certificate) bool { return c.Name == key })
	if i < 0 {
		d.Certificates = append(d.Certificates, lb.Certificate{Name: key, PEM: parsed.pem, Hosts: hosts})
		return
	}
	merged := slices.Concat(d.Certificates[i].Hosts, hosts)
	slices.Sort(merged)
	d.Certificates[i].Hosts = slices.Compact(merged)
}

// unlistedHosts returns an Ingress's aliases that a certificate has and, as in ingress-nginx, the hosts of its rules too.
func (d *draft) unlistedHosts(e *entry, certified []string) (hosts []string) {
	for i, rule := range d.rulesOf(e) {
		lists := func(tls networkingv1.IngressTLS) bool { return slices.Contains(tls.Hosts, rule.Host) }
		isListed := slices.ContainsFunc(e.Spec.TLS, lists)
		fits := slices.ContainsFunc(certified, func(name string) bool { return covers(name, rule.Host) })
		isAlias := i >= len(e.Spec.Rules)
		if (e.asNginx || isAlias) && fits && !isListed && rule.Host != "" && !slices.Contains(hosts, rule.Host) {
			hosts = append(hosts, rule.Host)
		}
	}
	return hosts
}

// certify reserves a host's certificate for an object's namespace, unless another has it.
func (d *draft) certify(host string, o metav1.Object) error {
	holder := cmp.Or(d.certified[host], o)
	if holder.GetNamespace() == o.GetNamespace() {
		d.certified[host] = holder
		return nil
	}
	kind := "Gateway"
	if _, isIngress := holder.(*entry); isIngress {
		kind = "Ingress"
	}
	return fmt.Errorf("the certificate for %s comes from the %s %s", host, kind, keyOf(holder))
}

// SecretFields selects all but the kinds of Secret that are many or large, and never ours.
const SecretFields = "type!=kubernetes.io/service-account-token,type!=helm.sh/release.v1" //nolint:gosec // it is a selector

// TrimSecret drops all but the certificates and the hashes of passwords, so that no other secret is kept in memory.
func TrimSecret(s *corev1.Secret) {
	s.ManagedFields, s.Annotations = nil, nil
	for key, value := range s.Data {
		isHash := bytes.HasPrefix(value, []byte("$")) || bytes.HasPrefix(value, []byte("{SHA}"))
		if !isHash && !slices.Contains([]string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, "ca.crt", "ca.crl", "auth"}, key) {
			delete(s.Data, key)
		}
	}
}
