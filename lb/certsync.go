package lb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

type certificateState struct {
	// dirty is set while HAProxy's certificates may differ from the wanted ones.
	dirty bool
	// refused holds the IDs of those that passed our checks, and not HAProxy's.
	refused set.Set[string]
}

func (r *reconciler) wantCertificates() {
	r.want.setCertificates(r.view, r.store.secret, r.certificates.refused)
	r.certificates.dirty = true
	r.files.stale = true
}

func (m *model) setCertificates(v view, secret []byte, refused set.Set[string]) {
	m.frontends = slices.Clone(m.frontends)
	for i, f := range m.frontends {
		if f.TLS != nil {
			m.frontends[i].TLS = v.tls(f.Name, secret, refused)
		}
	}
}

// syncCertificates reads each listener's certificates, sends the difference, and
// reads them again. They change seldom, so any failure goes straight to a reload.
func (r *reconciler) syncCertificates(ctx context.Context) {
	if !r.certificates.dirty {
		return
	}
	r.certificates.dirty = false
	r.have.frontends = slices.Clone(r.have.frontends) // want may share it
	for j, running := range r.have.frontends {
		i := slices.IndexFunc(r.want.frontends, func(f render.Frontend) bool { return f.Name == running.Name })
		if i < 0 || running.TLS == nil || r.want.frontends[i].TLS == nil {
			continue
		}
		s := subject{certificates: running.Name}
		if err := r.sendCertificates(ctx, running, r.want.frontends[i].TLS); err != nil {
			r.settle(s, needsReload{err})
			continue
		}
		r.settle(s, nil)
		r.have.frontends[j].TLS = r.want.frontends[i].TLS
		r.files.stale = true
	}
}

func (r *reconciler) sendCertificates(ctx context.Context, running render.Frontend, tls *render.TLS) error {
	only := func(f render.Frontend) render.Config {
		return render.Config{Global: r.have.global, Frontends: []render.Frontend{f}}
	}
	wanted := running
	wanted.TLS = tls
	// HAProxy shows only the default's fingerprint, which a new chain for the same leaf does not change.
	rechained := running.TLS.Default.ID == tls.Default.ID && running.TLS.Default.PEM != tls.Default.PEM
	for sent := false; ; sent = true {
		var err error
		if running.TLS, err = r.haproxy.Certificates(ctx, r.have.global.CertificateList(running.Name)); err != nil {
			return err
		}
		if rechained && !sent {
			running.TLS.Default.ID = ""
		}
		plan, err := render.Diff(only(running), only(wanted))
		switch {
		case err != nil || plan.Empty():
			return err
		case len(plan.Reload) > 0:
			return errors.New(plan.Reload[0])
		case sent:
			return errors.New("HAProxy does not show the effect of: " + plan.Commands[0].Line)
		}
		for _, command := range plan.Commands { // one by one, so that an old one is not deleted if its successor is refused
			live, err := r.haproxy.Send(ctx, []render.Command{command}, haproxy.Query{})
			if err == nil && len(live.Refused) > 0 {
				err = live.Refused[0]
			}
			if err != nil {
				return err
			}
		}
	}
}

func (r *reconciler) certificatesAwaitReload() bool {
	return slices.ContainsFunc(r.have.frontends, func(f render.Frontend) bool { return r.givenUp(subject{certificates: f.Name}) })
}

// refuseCertificate leaves out the certificate that HAProxy's words name, if they name one.
func (r *reconciler) refuseCertificate(cause error) bool {
	for _, f := range r.want.frontends {
		tls := cmp.Or(f.TLS, &render.TLS{})
		for c := range certificates.All(r.view, primary) {
			named := strings.Contains(cause.Error(), c.ID) || c.ID == tls.Default.ID && strings.Contains(cause.Error(), f.Name+"/default.pem")
			if named && r.certificates.refused.Add(c.ID) {
				r.problems.set(ProblemRejected, "certificate "+c.ID, fmt.Errorf("%s from %s: %w", c.Name, c.Owner, cause))
				r.wantCertificates()
				return true
			}
		}
	}
	return false
}

// forgetRefusals clears the problems of refused certificates that have since been replaced.
func (r *reconciler) forgetRefusals() {
	for id := range r.certificates.refused {
		if !slices.ContainsFunc(certificates.List(r.view, primary), func(c *certificate) bool { return c.ID == id }) {
			delete(r.certificates.refused, id)
			r.problems.set(ProblemRejected, "certificate "+id, nil)
		}
	}
}
