package certs

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// Offer is a certificate that someone has given, and where it is to be used.
type Offer struct {
	Bundle
	Owner, Name string
	// Listener is empty for every one that ends TLS.
	Listener string
	// Serves are the server names that it is for, which may be fewer than it has.
	Serves []string
	// Fallback is its claim to the clients that no certificate fits. The highest wins, and zero makes none.
	Fallback int
}

// Pool is all the certificates that are in force.
type Pool struct {
	// Offers are in a fixed order, which decides between equals.
	Offers []Offer
	// Secret is for the [Placeholder].
	Secret []byte
}

// Has reports whether there is a certificate with an ID.
func (p Pool) Has(id string) bool {
	return slices.ContainsFunc(p.Offers, func(o Offer) bool { return o.ID == id })
}

// For returns a listener's certificates, less those whose IDs are left out. It gives each host to one certificate for each
// kind of key, the one that expires last, so that the choice does not depend on the order in which HAProxy loaded them.
func (p Pool) For(listener string, leftOut set.Set[string]) *render.TLS {
	type slot struct{ host, keyType string }
	holders := map[slot]*Offer{}
	var fallback Offer
	for i := range p.Offers {
		o := &p.Offers[i]
		if o.Listener != "" && o.Listener != listener || leftOut.Has(o.ID) {
			continue
		}
		if o.Fallback > fallback.Fallback {
			fallback = *o
		}
		for _, host := range o.Serves {
			s := slot{host: host, keyType: o.KeyType}
			if rival := holders[s]; rival == nil || o.Expires.After(rival.Expires) {
				holders[s] = o
			}
		}
	}
	if fallback.Fallback == 0 {
		fallback.Bundle = Placeholder(p.Secret)
	}

	hosts := map[*Offer][]string{}
	for s, o := range holders {
		hosts[o] = append(hosts[o], s.host)
	}
	chosen := &render.TLS{Default: render.Certificate{ID: fallback.ID, PEM: fallback.PEM}}
	for o, names := range hosts {
		slices.Sort(names)
		id := fmt.Sprintf("%s-%.4x", o.ID, sha256.Sum256([]byte(o.PEM+strings.Join(names, " "))))
		chosen.Certificates = append(chosen.Certificates, render.Certificate{ID: id, PEM: o.PEM, Hosts: names})
	}
	slices.SortFunc(chosen.Certificates, func(a, b render.Certificate) int { return cmp.Compare(a.ID, b.ID) })
	return chosen
}
