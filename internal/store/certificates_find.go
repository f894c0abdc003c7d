package store

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/table"
)

// The two orders of the index by date: the first to expire, and the last to begin.
const (
	byEnd   = "end"
	byStart = "start"
)

func certificateKey(c *certificate) []byte { return table.Key(c.Owner, c.Listener, c.Name) }

func hostKeys(c *certificate) (keys [][]byte) {
	for _, host := range c.hosts() {
		keys = append(keys, table.Key(host, c.Owner, c.Listener, c.Name))
	}
	return keys
}

func dateKeys(c *certificate) [][]byte {
	key := func(order string, seconds int64) []byte {
		const offset = 1 << 48 // so that none is negative
		return table.Key(order, fmt.Sprintf("%016x", offset+seconds), c.Owner, c.Listener, c.Name)
	}
	return [][]byte{key(byEnd, c.Expires.Unix()), key(byStart, -c.Begins.Unix())}
}

// outOfDate returns the certificates that have expired at a time, and those that are not valid yet.
func (v View) outOfDate(now time.Time) (list []*certificate) {
	for c := range certificates.All(v, byDate, byEnd) {
		if !now.After(c.Expires) {
			break
		}
		list = append(list, c)
	}
	for c := range certificates.All(v, byDate, byStart) {
		if !now.Before(c.Begins) {
			break
		}
		list = append(list, c)
	}
	return list
}

// CertificateFor returns the certificate that a client of a listener gets for a host: see [certs.Pool.Served].
// It goes through all of them only if none is for that host.
func (v View) CertificateFor(listener, host string, leftOut set.Set[string]) certs.Offer {
	wildcard := WildcardOver(host)
	fitting := slices.Concat(certificates.List(v, byHost, host), certificates.List(v, byHost, wildcard))
	slices.SortFunc(fitting, func(a, b *certificate) int { return bytes.Compare(certificateKey(a), certificateKey(b)) })
	offer := v.poolOf(slices.Values(fitting), nil).Served(listener, leftOut)(host)
	if slices.Contains(offer.Serves, host) || slices.Contains(offer.Serves, wildcard) {
		return offer
	}
	return v.CertificatePool().Served(listener, leftOut)(host)
}
