package certs

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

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
	// ByName has the listeners that get only the offers that name them.
	ByName set.Set[string]
	// At is the time for which the choice between them is made.
	At time.Time
	// Secret is for the [Placeholder].
	Secret []byte
}

// Has reports whether there is a certificate with an ID.
func (p Pool) Has(id string) bool {
	return slices.ContainsFunc(p.Offers, func(o Offer) bool { return o.ID == id })
}

// For returns a listener's certificates, less those whose IDs are left out. It gives each host to one certificate for each
// kind of key, the valid one that expires last, so that the choice does not depend on the order in which HAProxy loaded them.
func (p Pool) For(listener string, leftOut set.Set[string]) *render.TLS {
	c := p.choose(listener, leftOut)
	chosen := &render.TLS{Default: render.Certificate{ID: c.fallback.ID, PEM: c.fallback.PEM}}
	for o, names := range c.names() {
		slices.Sort(names)
		names = fitToLine(names)
		id := fmt.Sprintf("%s-%.4x", o.ID, sha256.Sum256([]byte(o.PEM+strings.Join(names, " "))))
		chosen.Certificates = append(chosen.Certificates, render.Certificate{ID: id, PEM: o.PEM, Hosts: names})
	}
	slices.SortFunc(chosen.Certificates, func(a, b render.Certificate) int { return cmp.Compare(a.ID, b.ID) })
	return chosen
}

// Served returns a function that gives the certificate which a client of a listener gets for a host, or one of
// them if that depends on the kind of key that the client prefers. The placeholder has no Name.
func (p Pool) Served(listener string, leftOut set.Set[string]) func(host string) Offer {
	c := p.choose(listener, leftOut)
	return func(host string) Offer {
		fitting := slices.Concat(c.holders[host], c.holders[wildcard(host)])
		if len(fitting) == 0 {
			return c.fallback
		}
		return *fitting[0]
	}
}

// fitToLine drops names to pass over, which sort first, until the rest fit in a line of a crt-list. Those hosts get the wildcard.
func fitToLine(names []string) []string {
	const maxWords, maxBytes = 2000, 60_000
	size := len(strings.Join(names, " "))
	for (len(names) > maxWords || size > maxBytes) && names[0][0] == '!' {
		size -= len(names[0]) + 1
		names = names[1:]
	}
	return names
}
