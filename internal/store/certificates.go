package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// A certificate is the last good version of one.
type certificate struct {
	Owner    string `json:"owner"`
	Name     string `json:"name"`
	Listener string `json:"listener,omitempty"`
	Default  bool   `json:"default,omitempty"`
	// Only, if set, stands for the bundle's hosts.
	Only []string `json:"only,omitempty"`
	certs.Bundle
}

func (c *certificate) hosts() []string {
	if len(c.Only) > 0 {
		return c.Only
	}
	return c.Hosts
}

func (c *certificate) equal(other *certificate) bool {
	return c.PEM == other.PEM && c.Begins.Equal(other.Begins) && c.Default == other.Default && slices.Equal(c.Only, other.Only)
}

func (c *certificate) status() spec.CertificateStatus {
	return spec.CertificateStatus{
		Name:     c.Name,
		Owner:    c.Owner,
		Listener: c.Listener,
		Hosts:    slices.Clone(c.hosts()),
		Begins:   c.Begins,
		Expires:  c.Expires,
	}
}

// A parsedCertificate is a row to be, or the reason why there is none.
type parsedCertificate struct {
	certificate
	err error
}

// parseCertificates runs before a transaction, and only on what has changed, since checking a key is slow.
func (v View) parseCertificates(owner string, list []spec.Certificate) []parsedCertificate {
	parsed := make([]parsedCertificate, len(list))
	for i, c := range list {
		p := parsedCertificate{certificate: certificate{
			Owner:    owner,
			Name:     valid.AsLabel(c.Name),
			Listener: valid.AsLabel(c.Listener),
			Default:  c.Default,
		}}
		old := certificates.Get(v, owner, p.Listener, p.Name)
		if old != nil && old.Source == certs.Digest(c.PEM) && !old.Begins.IsZero() {
			p.Bundle = old.Bundle
		} else {
			p.Bundle, p.err = certs.Parse(c.PEM)
		}
		for _, host := range c.Hosts {
			p.Only = append(p.Only, strings.ToLower(strings.TrimSuffix(host, ".")))
			p.err = cmp.Or(p.err, render.Match{Host: cmp.Or(host, ".")}.Validate())
		}
		slices.Sort(p.Only)
		if c.Name == "" {
			p.err = errors.New("a certificate needs a name")
		}
		parsed[i] = p
	}
	return parsed
}

// replaceCertificates keeps the last good version of one that is bad. With keepAll set, it removes none.
func (tx *txn) replaceCertificates(owner string, list []parsedCertificate, keepAll bool) []rejection {
	type identity struct{ listener, name string }
	var rejected []rejection
	var listed set.Set[identity]
	for _, p := range list {
		if !listed.Add(identity{p.Listener, p.Name}) {
			p.err = errTwice
		}
		if p.err == nil && p.Listener != "" && !tx.Setup().EndsTLS(p.Listener) {
			p.err = fmt.Errorf("there is no https or tls listener %.300q", p.Listener)
		}
		if p.err != nil {
			rejected = append(rejected, rejection{fmt.Sprintf("certificate %.300s", p.Name), p.err})
			continue
		}
		old := certificates.Get(tx, owner, p.Listener, p.Name)
		if old == nil || !old.equal(&p.certificate) {
			certificates.Put(tx, &p.certificate)
			tx.touchCertificate(spec.KindDefined, &p.certificate)
		}
	}
	for _, old := range certificates.List(tx, primary, owner) {
		if !keepAll && !listed.Has(identity{old.Listener, old.Name}) {
			certificates.Delete(tx, old)
			tx.touchCertificate(spec.KindRemoved, old)
		}
	}
	return rejected
}

func (tx *txn) touchCertificate(kind spec.Kind, c *certificate) {
	tx.revised = true
	tx.touched.Certificates = true
	message := fmt.Sprintf("certificate %s for %s", c.Name, prose.Few(slices.Values(c.hosts())))
	tx.record(spec.Record{Kind: kind, Owner: c.Owner, Message: message})
}
