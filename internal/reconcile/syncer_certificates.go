package reconcile

import (
	"context"
	"errors"
	"slices"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// syncCertificates brings each listener's certificates up to date. They change seldom, so any failure goes straight to a reload.
func (s *syncer) syncCertificates(ctx context.Context) {
	m := s.models
	if !m.dirtyCertificates {
		return
	}
	m.dirtyCertificates = false
	m.running.frontends = slices.Clone(m.running.frontends) // want may share it
	for i, running := range m.running.frontends {
		wanted := m.want.frontend(running.Name)
		if wanted == nil || wanted.TLS == nil || running.TLS == nil {
			continue
		}
		sub := subject{certificates: running.Name}
		if err := s.sendCertificates(ctx, running, wanted.TLS); err != nil {
			s.settle(sub, needsReload{err})
			continue
		}
		s.settle(sub, nil)
		m.running.frontends[i].TLS = wanted.TLS
		m.markUnwritten()
	}
}

// sendCertificates reads a frontend's certificates, sends the difference, and reads them again.
func (s *syncer) sendCertificates(ctx context.Context, f render.Frontend, wanted *render.TLS) error {
	// HAProxy shows only the default's fingerprint, which a new chain for the same leaf does not change.
	rechained := f.TLS.Default.ID == wanted.Default.ID && f.TLS.Default.PEM != wanted.Default.PEM
	commands, err := s.planCertificates(ctx, f, wanted, rechained)
	if err != nil || len(commands) == 0 {
		return err
	}

	for _, command := range commands { // one by one, so that an old one is not deleted if its successor is refused
		live, err := s.haproxy.Send(ctx, []render.Command{command}, haproxy.Query{})
		if err != nil {
			return err
		}
		if len(live.Refused) > 0 {
			return live.Refused[0]
		}
	}

	left, err := s.planCertificates(ctx, f, wanted, false)
	if len(left) > 0 {
		return noEffect(left[0])
	}
	return err
}

// planCertificates returns the commands that would give a running frontend the wanted certificates.
func (s *syncer) planCertificates(
	ctx context.Context, f render.Frontend, wanted *render.TLS, resendDefault bool,
) ([]render.Command, error) {
	global := s.models.running.global
	running, err := s.haproxy.Certificates(ctx, worker.CertificateList(global.Dir, f.Name))
	if err != nil {
		return nil, err
	}
	if resendDefault {
		running.Default.ID = ""
	}

	with := func(tls *render.TLS) render.Config {
		f.TLS = tls
		return render.Config{Global: global, Frontends: []render.Frontend{f}}
	}
	plan, err := render.Diff(with(running), with(wanted))
	if len(plan.Reload) > 0 {
		return nil, errors.New(plan.Reload[0])
	}
	return plan.Commands, err
}
