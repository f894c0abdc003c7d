package kubernetes

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/lb"
)

type parsedSecret struct {
	pem   string
	hosts []string
	err   error
}

func (p *planner) parse(s *corev1.Secret) parsedSecret {
	version := string(s.UID) + s.ResourceVersion
	parsed, known := p.lastParsed[version]
	if !known {
		parsed.pem = string(s.Data[corev1.TLSCertKey]) + "\n" + string(s.Data[corev1.TLSPrivateKeyKey])
		bundle, err := certs.Parse(parsed.pem)
		parsed.hosts = bundle.Hosts
		parsed.err = err
	}
	p.parsed[version] = parsed
	return parsed
}

// addCertificate serves a Secret for the hosts that the Ingress lists, and that no
// other namespace had first, whatever other names are in its certificate.
func (p *planner) addCertificate(v *ingressResult, tls networkingv1.IngressTLS) {
	if tls.SecretName == "" { // the listener's own certificates serve
		return
	}
	key := v.Namespace + "/" + tls.SecretName
	parsed := parsedSecret{err: fmt.Errorf("there is none of type %s", corev1.SecretTypeTLS)}
	if s := p.secrets.get(key); s != nil {
		parsed = p.parse(s)
	}
	if parsed.err != nil {
		p.reject(v, fmt.Errorf("the Secret %s: %w", tls.SecretName, parsed.err))
	}

	wanted := tls.Hosts
	if len(wanted) == 0 {
		wanted = parsed.hosts
	}
	var hosts []string
	for _, host := range wanted {
		holder := cmp.Or(p.hosts[host], v)
		if holder.Namespace != v.Namespace {
			p.reject(v, fmt.Errorf("the certificate for %s comes from the Ingress %s", host, keyOf(holder)))
			continue
		}
		p.hosts[host] = holder
		hosts = append(hosts, host)
	}

	// A malformed one is handed on all the same, so that its last good version stays.
	if parsed.pem == "" || len(hosts) == 0 && parsed.err == nil {
		return
	}
	i := slices.IndexFunc(p.Certificates, func(c lb.Certificate) bool { return c.Name == key })
	if i < 0 {
		p.Certificates = append(p.Certificates, lb.Certificate{Name: key, PEM: parsed.pem, Hosts: hosts})
		return
	}
	merged := slices.Concat(p.Certificates[i].Hosts, hosts)
	slices.Sort(merged)
	p.Certificates[i].Hosts = slices.Compact(merged)
}
