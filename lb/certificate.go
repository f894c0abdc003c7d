package lb

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/spelling"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/render"
)

// Certificate is a TLS certificate with its key. A client gets the one that has
// the server name that it asks for; of several, the one that expires last.
type Certificate struct {
	// Name tells it from the owner's others. A new PEM under the same Name is a renewal.
	Name string `json:"name"`
	// PEM holds the chain and the private key, in any order.
	PEM string `json:"pem"`
	// Hosts are the server names that get it. Default: all that it has.
	Hosts []string `json:"hosts,omitempty"`
	// Listener names the listener. Default: every one that ends TLS.
	Listener string `json:"listener,omitempty"`
	// Default makes it the one for clients that no other fits, unless the listener has files of its own.
	Default bool `json:"default,omitempty"`
}

// CertificateStatus describes a certificate that is in force.
type CertificateStatus struct {
	Name     string    `json:"name"`
	Owner    string    `json:"owner"`
	Listener string    `json:"listener,omitempty"`
	Hosts    []string  `json:"hosts"`
	Expires  time.Time `json:"expires"`
}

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

// A parsedCertificate is a row to be, or the reason why there is none.
type parsedCertificate struct {
	certificate
	err error
}

// parseCertificates runs before a transaction, and only on what has changed, since checking a key is slow.
func (v view) parseCertificates(owner string, list []Certificate) []parsedCertificate {
	parsed := make([]parsedCertificate, len(list))
	for i, c := range list {
		p := parsedCertificate{certificate: certificate{
			Owner:    owner,
			Name:     valid.AsLabel(c.Name),
			Listener: valid.AsLabel(c.Listener),
			Default:  c.Default,
		}}
		if old := certificates.Get(v, owner, p.Listener, p.Name); old != nil && old.Source == certs.Digest(c.PEM) {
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

// replaceCertificates keeps the last good version of one that is bad. With spare set, it removes none.
func (tx *txn) replaceCertificates(owner string, list []parsedCertificate, spare bool) []rejection {
	var rejected []rejection
	var listed set.Set[[2]string]
	changed := func(kind Kind, c *certificate) {
		tx.revised = true
		tx.touched.Certificates = true
		tx.record(Record{
			Kind:    kind,
			Owner:   owner,
			Message: fmt.Sprintf("certificate %s for %s", c.Name, spelling.Few(slices.Values(c.hosts()))),
		})
	}
	for _, p := range list {
		if !listed.Add([2]string{p.Listener, p.Name}) {
			p.err = errors.New("is there twice")
		}
		if p.err == nil && p.Listener != "" && !slices.ContainsFunc(tx.settings().listeners(), func(l Listener) bool { return l.Name == p.Listener && l.Protocol.endsTLS() }) {
			p.err = fmt.Errorf("there is no https or tls listener %q", p.Listener)
		}
		old := certificates.Get(tx, owner, p.Listener, p.Name)
		if p.err != nil {
			rejected = append(rejected, rejection{"certificate " + p.Name, p.err})
		} else if old == nil || old.PEM != p.PEM || old.Default != p.Default || !slices.Equal(old.Only, p.Only) {
			certificates.Put(tx, &p.certificate)
			changed(KindDefined, &p.certificate)
		}
	}
	for _, old := range certificates.List(tx, primary, owner) {
		if !spare && !listed.Has([2]string{old.Listener, old.Name}) {
			certificates.Delete(tx, old)
			changed(KindRemoved, old)
		}
	}
	return rejected
}
