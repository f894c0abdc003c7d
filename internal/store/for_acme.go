package store

import (
	"context"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/acme"
	"github.com/lbctl/lbctl/internal/acme/dns01"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb/spec"
)

// acmeCaller is who the changes of ACME are recorded as.
const acmeCaller = "acme"

// ACMEAccountSubject is the subject of the problem that keeps every host from being ordered.
const ACMEAccountSubject = "the account"

// acmePatience is how long a change of ACME's waits to be live. After that, the authority will tell whether it is.
const acmePatience = 30 * time.Second

// acmeStore implements [acme.Store].
type acmeStore struct {
	store *Store

	// wanted is as of a revision.
	mu       sync.Mutex
	revision spec.Revision
	wanted   []string
}

// ForACME returns the store as package acme sees it.
func (s *Store) ForACME() acme.Store { return &acmeStore{store: s} }

func (a *acmeStore) Wanted() (acme.Authority, []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	v, revision := a.store.ViewAndRevision()
	if revision != a.revision {
		a.revision = revision
		a.wanted = v.WantedByACME()
	}
	return v.Setup().authority(), a.wanted
}

func (a *acmeStore) Host(name string) acme.Host {
	if row := acmeHosts.Get(a.store.View(), name); row != nil {
		return row.Host
	}
	return acme.Host{Name: name}
}

func (a *acmeStore) Account(directory string) acme.Account {
	if row := acmeAccounts.Get(a.store.View(), directory); row != nil {
		return row.Account
	}
	return acme.Account{Directory: directory}
}

func (a *acmeStore) Hosts() []acme.Host { return a.store.View().allACME().Hosts }

func (a *acmeStore) WithRecords() (hosts []acme.Host) {
	for h := range acmeHosts.All(a.store.View(), byRecord) {
		hosts = append(hosts, h.Host)
	}
	return hosts
}

func (a *acmeStore) DNS() dns01.Provider {
	s := a.store.View().Setup()
	provider := dns01.Provider(s.ACME.DNS)
	provider.Client = s.dnsClient
	return provider
}

func (a *acmeStore) Hurried() (time.Time, <-chan struct{}) { return a.store.hurry.latest() }

func (a *acmeStore) Report(err error) {
	a.store.problems.Set(spec.ProblemACMEFailing, ACMEAccountSubject, err)
}

func (a *acmeStore) Lock(ctx context.Context, name string) (func(), error) {
	if fleet := a.store.fleet.Load(); fleet != nil {
		return (*fleet).Lock(ctx, name)
	}
	return func() {}, nil
}

func (a *acmeStore) Save(ctx context.Context, change acme.Change) error {
	ctx, cancel := context.WithTimeout(ctx, acmePatience)
	defer cancel()
	if fleet := a.store.fleet.Load(); fleet != nil {
		return (*fleet).Share(ctx, replica.Entry{ACME: change, Caller: acmeCaller})
	}
	revision, err := a.store.update(origin{caller: acmeCaller}, func(tx *txn) error {
		tx.applyACME(change)
		return nil
	})
	if err == nil {
		_ = a.store.Confirm(ctx, revision)
	}
	return err
}

// A hurry is an operator's word that what made ACME fail may have been mended.
type hurry struct {
	mu    sync.Mutex
	at    time.Time
	again wake.Signal
}

func (h *hurry) now() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.at = time.Now()
	h.again.Broadcast()
}

func (h *hurry) latest() (time.Time, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.at, h.again.Next()
}
