package inspect

import (
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb/spec"
)

// certificate adds the step in which a client judges the certificate that it gets. It cannot tell whom the client trusts.
func (q Inquiry) certificate(x *draft, listener, host string) {
	const stage = "certificate"
	pool := q.CertificatePool()
	c := pool.Served(listener, q.refusedCertificates())(host)
	cure := "give the listener a certificate for " + host
	if slices.Contains(q.WantedByACME(), host) {
		cure = "wait: it is being ordered by ACME"
		for _, p := range append(q.FailingACME(), q.store.Problems().List()...) {
			if p.Kind == spec.ProblemACMEFailing && (p.Subject == host || p.Subject == store.ACMEAccountSubject) {
				cure = "see that " + host + " leads here on port 80, and that the authority can be reached: " + p.Message
			}
		}
	}
	switch err := c.CheckDates(pool.At); {
	case c.Name == "":
		x.stop(stage, cure, "none is for %s, so clients get a placeholder that nobody trusts", host)
	case !c.Covers(host):
		x.stop(stage, cure, "clients get %s, which is not for %s", c.Name, host)
	case err != nil:
		x.stop(stage, "replace "+c.Name+" with one that is valid now", "clients get %s, which %v", c.Name, err)
	default:
		x.pass(stage, "%s is for %s, until %s", c.Name, host, prose.Time(c.Expires))
	}
}

func (q Inquiry) refusedCertificates() (refused set.Set[string]) {
	for _, p := range q.store.Problems().List() {
		if id, ok := strings.CutPrefix(p.Subject, "certificate "); ok {
			refused.Add(id)
		}
	}
	return refused
}
