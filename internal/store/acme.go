package store

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/acme"
	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
)

const letsEncrypt = "https://acme-v02.api.letsencrypt.org/directory"

func (s *Setup) authority() acme.Authority {
	a := s.ACME
	return acme.Authority{
		Directory: cmp.Or(a.Directory, letsEncrypt),
		Email:     a.Email,
		CAFile:    a.CAFile,
		KeyID:     a.EAB.KeyID,
		HMACKey:   a.EAB.HMACKey,

		AnswersHTTP: compile.AnswersChallenges(s.Listeners),
	}
}

// acmeOwner has the certificates that follow from the rows of ACME.
const acmeOwner = acme.Owner

type (
	acmeAccount struct{ acme.Account }
	acmeHost    struct{ acme.Host }
)

func (tx *txn) applyACME(change acme.Change) {
	for _, a := range change.Accounts {
		if old := acmeAccounts.Get(tx, a.Directory); old == nil || !sameJSON(old.Account, a) {
			acmeAccounts.Put(tx, &acmeAccount{a})
			tx.revised = true
		}
	}
	for _, h := range change.Hosts {
		if old := acmeHosts.Get(tx, h.Name); old == nil || !sameJSON(old.Host, h) {
			acmeHosts.Put(tx, &acmeHost{h})
			tx.followACME(h)
		}
	}
	for _, name := range change.Forget {
		if old := acmeHosts.Get(tx, name); old != nil {
			acmeHosts.Delete(tx, old)
			tx.followACME(acme.Host{Name: name})
		}
	}
}

// followACME brings a host's certificate and challenges in line with its row.
func (tx *txn) followACME(h acme.Host) {
	tx.revised = true
	tx.touched.Certificates = true
	old := certificates.Get(tx, acmeOwner, "", h.Name)
	next := tx.parseCertificates(acmeOwner, []spec.Certificate{{Name: h.Name, PEM: h.PEM}})[0]
	switch {
	case next.err == nil && (old == nil || !old.equal(&next.certificate)):
		certificates.Put(tx, &next.certificate)
		tx.touchCertificate(spec.KindDefined, &next.certificate)
	case next.err != nil && old != nil:
		certificates.Delete(tx, old)
		tx.touchCertificate(spec.KindRemoved, old)
	}
}

// allACME returns the change that would give an empty store the rows of this one.
func (v View) allACME() (all acme.Change) {
	for a := range acmeAccounts.All(v, primary) {
		all.Accounts = append(all.Accounts, a.Account)
	}
	for h := range acmeHosts.All(v, primary) {
		all.Hosts = append(all.Hosts, h.Host)
	}
	return all
}

// adoptACME takes a fleet's rows. It keeps those that the fleet lacks, since a certificate is costly and does no harm.
func (tx *txn) adoptACME(theirs acme.Change, mode replica.Mode) {
	if mode == replica.Fill {
		theirs.Accounts = slices.DeleteFunc(slices.Clone(theirs.Accounts), func(a acme.Account) bool {
			return acmeAccounts.Get(tx, a.Directory) != nil
		})
		theirs.Hosts = slices.DeleteFunc(slices.Clone(theirs.Hosts), func(h acme.Host) bool {
			return acmeHosts.Get(tx, h.Name) != nil
		})
	}
	tx.applyACME(theirs)
}

// WantedByACME returns, in order, the hosts on the listeners that have it on, but those that another certificate is for.
// With a DNS provider, a wildcard is among them in place of the exact hosts that it covers.
func (v View) WantedByACME() []string {
	var wanted set.Set[string]
	takesWildcards := v.Setup().ACME.DNS.Provider != ""
	for _, l := range v.Setup().Listeners {
		if !l.ACME {
			continue
		}
		covered := v.coveredHosts(l.Name)
		for c := range claims.All(v, primary, l.Name) {
			host := strings.Replace(c.Host(), "**.", "*.", 1)
			_, notAnAddress := netip.ParseAddr(host)
			canBeProved := host != "" && notAnAddress != nil && (takesWildcards || !acme.IsWildcard(host))
			if canBeProved && !covered.Has(host) && !covered.Has(WildcardOver(host)) {
				wanted.Add(host)
			}
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(wanted)), func(host string) bool {
		return !acme.IsWildcard(host) && wanted.Has(WildcardOver(host))
	})
}

// WildcardOver returns the wildcard whose certificate is for a host.
func WildcardOver(host string) string {
	_, parent, _ := strings.Cut(host, ".")
	return "*." + parent
}

// coveredHosts returns the names and wildcards that a listener has a certificate for, other than by ACME,
// that is valid and is not near its end.
func (v View) coveredHosts(listener string) (covered set.Set[string]) {
	now, authority := time.Now(), v.Setup().authority()
	for c := range certificates.All(v, primary) {
		holds := c.ValidAt(now) && now.Before(authority.TakeOver(c.Bundle))
		if c.Owner != acmeOwner && (c.Listener == "" || c.Listener == listener) && holds {
			for _, host := range c.hosts() {
				covered.Add(host)
			}
		}
	}
	return covered
}

// challenges returns the entries that have HAProxy answer for the hosts that are being ordered.
func (v View) challenges() (parts []rules.Part) {
	for h := range acmeHosts.All(v, primary) {
		if h.Thumbprint != "" && !acme.IsWildcard(h.Name) {
			parts = append(parts, rules.Challenge(h.Name, h.Thumbprint))
		}
	}
	return parts
}

// ACMEStatus describes each host that is to have its certificate by ACME.
func (v View) ACMEStatus() (list []spec.ACMEStatus) {
	for _, host := range v.WantedByACME() {
		status := spec.ACMEStatus{Host: host}
		if c := certificates.Get(v, acmeOwner, "", host); c != nil {
			status.Expires = c.Expires
		}
		h := cmp.Or(acmeHosts.Get(v, host), &acmeHost{})
		status.Ordering = h.Thumbprint != ""
		if h.Error != "" {
			status.Error = escape.Line(h.Error)
			status.NextTry = h.Next
		}
		list = append(list, status)
	}
	return list
}

// FailingACME returns a problem for each wanted host whose last order failed.
func (v View) FailingACME() (list []spec.Problem) {
	failing := acmeHosts.List(v, byFailure)
	if len(failing) == 0 {
		return nil
	}
	wanted := v.WantedByACME()
	for _, h := range failing {
		if _, found := slices.BinarySearch(wanted, h.Name); found {
			list = append(list, Problemf(spec.ProblemACMEFailing, h.Name, "%s", h.describeFailure()))
		}
	}
	return list
}

func (h *acmeHost) describeFailure() string {
	return "its certificate could not be ordered: " + escape.Line(h.Error) +
		"; the next try is at " + prose.Time(h.Next) + `, or sooner after "lbctl reload"`
}
