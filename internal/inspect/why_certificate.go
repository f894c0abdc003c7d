package inspect

import (
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb/spec"
)

// certificate adds the step in which a client judges the certificate that it gets. It cannot tell whom the client trusts.
func (q Inquiry) certificate(x *draft, listener spec.Listener, host string) {
	const stage = "certificate"
	c := q.CertificateFor(listener.Name, host, q.refusedCertificates())
	switch err := c.CheckDates(time.Now()); {
	case c.Name == "":
		x.stop(stage, q.cureForNone(listener, host), "none is for %s, so clients get a placeholder that nobody trusts", host)
	case !c.Covers(host):
		x.stop(stage, q.cureForNone(listener, host), "clients get %s, which is not for %s", c.Name, host)
	case err != nil:
		x.stop(stage, "replace "+c.Name+" with one that is valid now", "clients get %s, which %v", c.Name, err)
	default:
		x.pass(stage, "%s is for %s, until %s", c.Name, host, prose.Time(c.Expires))
	}
}

// cureForNone says how a host gets a certificate.
func (q Inquiry) cureForNone(listener spec.Listener, host string) string {
	wanted := q.WantedByACME()
	if i := slices.IndexFunc(wanted, func(name string) bool { return name == host || name == store.WildcardOver(host) }); i >= 0 {
		return q.cureByACME(wanted[i])
	}
	if listener.ACME {
		return "give a service a route for " + host + ", and ACME orders its certificate"
	}
	return "give the listener a certificate for " + host
}

func (q Inquiry) cureByACME(host string) string {
	needed := host + " leads here on port 80"
	if provider := q.Setup().ACME.DNS.Provider; provider != "" {
		needed = provider + " can write to the zone of " + host + `, as "lbctl doctor" tries`
	}
	for _, p := range append(q.FailingACME(), q.store.Problems().List()...) {
		if p.Kind == spec.ProblemACMEFailing && (p.Subject == host || p.Subject == store.ACMEAccountSubject) {
			return "see that " + needed + ", and that the authority can be reached: " + p.Message
		}
	}
	return "wait: it is being ordered by ACME"
}

func (q Inquiry) refusedCertificates() (refused set.Set[string]) {
	for _, p := range q.store.Problems().List() {
		if id, ok := strings.CutPrefix(p.Subject, "certificate "); ok {
			refused.Add(id)
		}
	}
	return refused
}
