package store

import (
	"context"
	"slices"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/lb/spec"
)

// PreviewConfig returns what [Store.Configure] would do, and changes nothing.
func (s *Store) PreviewConfig(ctx context.Context, config LoadedConfig) (spec.Preview, error) {
	return s.preview(ctx, ConfigOwner, func(tx *txn) []rejection {
		result := tx.configure(config)
		return append(result.badServices, result.badFiles...)
	})
}

// PreviewSnapshot returns what [Store.Replace] would do, and changes nothing.
func (s *Store) PreviewSnapshot(ctx context.Context, owner string, snapshot LoadedSnapshot) (spec.Preview, error) {
	return s.preview(ctx, owner, func(tx *txn) []rejection { return tx.replaceSnapshot(owner, snapshot, nil) })
}

func (s *Store) preview(ctx context.Context, owner string, edit func(*txn) []rejection) (spec.Preview, error) {
	var rejections []rejection
	r, err := s.rehearse(func(tx *txn) error {
		rejections = edit(tx)
		return nil
	})
	if err != nil {
		return spec.Preview{}, err
	}
	before, after := r.before, r.after
	base := before.Setup().BaseConfig(ctx)
	was, is := r.compile(s.Secret)
	reasons, plan, err := reconcile.Forecast(was, is, base, s.progress.latest().Vacancies)
	if err != nil {
		return spec.Preview{}, err
	}

	p := spec.Preview{Reload: append([]string{}, reasons...), Rejected: []spec.Problem{}}
	for e := range endpoints.All(after, byPendingReload) {
		if old := endpoints.Get(before, e.Service, e.ID, e.Owner); old != nil && old.Generation < e.Generation {
			p.Reload = append(p.Reload, e.Name()+" would be re-added")
		}
	}
	for _, rejected := range rejections {
		p.Rejected = append(p.Rejected, rejected.problem(owner))
	}
	for _, name := range after.Suspects() {
		known := before.Rejected(name)
		for _, problem := range after.Rejected(name) {
			if !slices.Contains(known, problem) {
				p.Rejected = append(p.Rejected, problem)
			}
		}
	}
	p.Changes = append([]string{}, after.changesFrom(before, owner, r.touched)...)
	p.Diff, err = plan.Unified()
	return p, err
}

// BaseConfig reads the user's own config, if the settings name one.
func (s Settings) BaseConfig(ctx context.Context) *worker.BaseConfig {
	return (&haproxy.Files{Dir: s.StateDir, Base: s.HAProxy.BaseConfig}).BaseConfig(ctx)
}
