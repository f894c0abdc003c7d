package reconcile

import (
	"context"
	"errors"
	"fmt"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// certificateBatch is how many certificates of a listener have their content read in one round.
const certificateBatch = 50

// inspectCertificates reads each listener's list, and the content of some of its certificates: a batch more in each round.
func (a *auditor) inspectCertificates(ctx context.Context) {
	m := a.models
	if m.dirtyCertificates || m.foreignReason != "" {
		return
	}
	for _, f := range m.running.frontends {
		sub := subject{certificates: f.Name}
		if f.TLS == nil || a.syncer.hasGivenUp(sub) {
			continue
		}
		list := worker.CertificateList(m.running.global.Dir, f.Name)
		running, err := a.haproxy.Certificates(ctx, list)
		if err != nil {
			continue // connect reports an HAProxy that cannot be reached
		}
		if repairs := certificateDrift(f, running); len(repairs) > 0 {
			m.doubtCertificates()
			a.syncer.expectRepair(sub, repairs...)
			continue
		}

		// Content that has changed under its name is rare enough to leave to a reload.
		if replaced, _ := a.haproxy.Replaced(ctx, list, a.nextCertificates(f)); len(replaced) > 0 {
			was := describeCertificate(f, replaced[0]) + " with other content"
			a.syncer.expectRepair(sub, Repair{Before: was, After: "its own"})
			a.syncer.settle(sub, needsReload{errors.New("there is " + was)})
		}
	}
	a.rounds++
}

func (a *auditor) nextCertificates(f render.Frontend) []render.Certificate {
	all := f.TLS.Certificates
	batches := max((len(all)+certificateBatch-1)/certificateBatch, 1)
	rest := all[a.rounds%batches*certificateBatch:]
	return rest[:min(len(rest), certificateBatch)]
}

func certificateDrift(f render.Frontend, running *render.TLS) (repairs []Repair) {
	if id := running.Default.ID; id != "" && id != f.TLS.Default.ID { // HAProxy cannot describe every kind of key
		repairs = append(repairs, Repair{Before: "another default certificate on " + f.Name, After: "its own"})
	}
	var others set.Set[string]
	for _, c := range running.Certificates {
		others.Add(c.ID)
	}
	for _, c := range f.TLS.Certificates {
		if !others.Has(c.ID) {
			repairs = append(repairs, Repair{Before: "without " + describeCertificate(f, c), After: "with it"})
		}
		delete(others, c.ID)
	}
	for id := range others {
		repairs = append(repairs, Repair{Before: fmt.Sprintf("with the certificate %s on %s", id, f.Name), After: "without it"})
	}
	return repairs
}

func describeCertificate(f render.Frontend, c render.Certificate) string {
	return fmt.Sprintf("the certificate for %v on %s", c.Hosts, f.Name)
}
