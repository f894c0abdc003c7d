// Package acme gets and renews certificates from an ACME authority, by HTTP-01 or DNS-01.
//
// HAProxy answers the challenges of HTTP-01 by itself: while a host is being ordered, it gives any token back with
// the account's thumbprint. All that must outlast a restart, or be known to a whole fleet, is in a [Store].
package acme

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/acme/dns01"
	"github.com/lbctl/lbctl/internal/certs"
)

// Owner is the name under which a store has the certificates. No user can take a name with a colon.
const Owner = "lbctl:acme"

// Account is ours with one authority. Its JSON is stored.
type Account struct {
	Directory string `json:"directory"`
	// Key is in PKCS #8. URL is empty until the authority knows it.
	Key []byte `json:"key"`
	URL string `json:"url,omitempty"`
}

// Host is how things stand with one name. Its JSON is stored.
type Host struct {
	Name string `json:"name"`
	// Certificate is the one that is served.
	Certificate
	// Spare is a certificate from another directory: a staging one beside a real one,
	// or the one from before the directory changed.
	Spare Certificate `json:"spare,omitzero"`
	// Thumbprint is set while HAProxy is to answer its challenges.
	Thumbprint string `json:"thumbprint,omitempty"`
	// Records are those of DNS-01 that may be in their zones.
	Records []dns01.Record `json:"records,omitempty"`
	Tries   `json:"tries"`
}

// IsWildcard reports whether a host stands for any name one label below a domain.
func IsWildcard(host string) bool { return strings.HasPrefix(host, "*.") }

// Certificate is a chain with its key, and the directory that it came from.
type Certificate struct {
	PEM    string `json:"pem,omitempty"`
	Issuer string `json:"issuer,omitempty"`
}

// Tries are the orders placed with one authority since the last certificate. One counts as
// failed from its start, so that not even a crash lets the next come too soon.
type Tries struct {
	Directory string    `json:"directory"`
	Count     int       `json:"count,omitempty"`
	Last      time.Time `json:"last"`
	Next      time.Time `json:"next"`
	// Recent has the times of the last few, and Limited is whether the authority refused the last for a limit of its own.
	Recent  []time.Time `json:"recent,omitempty"`
	Limited bool        `json:"limited,omitempty"`
	// Error is why the last one failed.
	Error string `json:"error,omitempty"`
}

// Change has the rows to put, and the hosts to forget. Its JSON is stored.
type Change struct {
	Accounts []Account `json:"accounts,omitempty"`
	Hosts    []Host    `json:"hosts,omitempty"`
	Forget   []string  `json:"forget,omitempty"`
}

// IsZero reports whether it changes nothing.
func (c Change) IsZero() bool { return len(c.Accounts)+len(c.Hosts)+len(c.Forget) == 0 }

// Validate reports a key or a certificate that is damaged.
func (c Change) Validate() error {
	for _, h := range c.Hosts {
		for _, text := range []string{h.PEM, h.Spare.PEM} {
			if _, err := certs.Parse(text); text != "" && err != nil {
				return fmt.Errorf("the certificate of %.300s: %w", h.Name, err)
			}
		}
	}
	return nil
}

// Authority is where to order. It is comparable.
type Authority struct {
	Directory, Email string
	// CAFile has more authorities to trust for the directory's own TLS.
	CAFile string
	// KeyID and HMACKey, if set, bind the account to one that the authority has already.
	KeyID, HMACKey string
	// AnswersHTTP is whether there is a listener for the challenges of HTTP-01.
	AnswersHTTP bool
}

// ErrTaken is a lock that someone else has, or that cannot be given until the store has caught up.
var ErrTaken = errors.New("another member is seeing to it")

// Store is a Controller's, and through that its fleet's.
type Store interface {
	// Wanted returns, in order, the hosts that should have a certificate from an authority.
	Wanted() (Authority, []string)
	// Host and Account return one with just its key, if there is none.
	Host(name string) Host
	Account(directory string) Account
	Hosts() []Host
	// WithRecords returns the hosts that have any.
	WithRecords() []Host
	// DNS returns the provider, which has no Client if there is none.
	DNS() dns01.Provider
	// Lock keeps other members from a name. With it held, the store has all that they did under it.
	Lock(ctx context.Context, name string) (unlock func(), err error)
	// Save makes a change, and then gives each HAProxy some time to have it. If it fails, it may be repeated.
	Save(ctx context.Context, change Change) error
	// Hurried returns when someone last asked for the failed tries to be made again, and a channel that closes when they next do.
	Hurried() (time.Time, <-chan struct{})
	// Report tells why nothing can be ordered or, with nil, that this is over.
	Report(err error)
}
