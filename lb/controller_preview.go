package lb

import (
	"context"
	"slices"

	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/render"
)

// Preview is what a change would do.
type Preview struct {
	// Diff is the change to HAProxy's files, in the unified format, with secrets left out.
	Diff string `json:"diff"`
	// Reload says why it would need a reload or force one, and is empty if the socket would do.
	Reload []string `json:"reload"`
	// Rejected says what would not be in force. It does not cover what only HAProxy can judge.
	Rejected []Problem `json:"rejected"`
}

// PreviewContext returns what [Controller.ConfigureContext] would do, and changes nothing.
// It cannot know what a new source would report.
func (c *Controller) PreviewContext(ctx context.Context, config Config) (Preview, error) {
	config, err := c.prepareNext(config)
	if err != nil {
		return Preview{}, err
	}
	loaded, err := c.loadConfig(ctx, config)
	if err != nil {
		return Preview{}, err
	}
	return c.preview(ctx, configOwner, func(tx *txn) []rejection {
		result := tx.configure(loaded, false)
		return append(result.badServices, result.badFiles...)
	})
}

// PreviewContext returns what [Sink.ReplaceContext] would do, and changes nothing.
func (s Sink) PreviewContext(ctx context.Context, snapshot Snapshot) (Preview, error) {
	loaded, err := s.load(ctx, snapshot)
	if err != nil {
		return Preview{}, err
	}
	return s.c.preview(ctx, s.owner, func(tx *txn) []rejection { return tx.replaceSnapshot(s.owner, loaded, nil) })
}

func (c *Controller) preview(ctx context.Context, owner string, edit func(*txn) []rejection) (Preview, error) {
	var rejections []rejection
	before, after, err := c.store.rehearse(func(tx *txn) error {
		rejections = edit(tx)
		return nil
	})
	if err != nil {
		return Preview{}, err
	}
	base := readBaseConfig(ctx, before.settings().Config)
	from, to := before.compileAll(c.store.secret), after.compileAll(c.store.secret)
	plan, err := render.Diff(from.Config(base), to.Config(base))
	if err != nil {
		return Preview{}, err
	}
	reasons, err := reconcile.Forecast(from, to, base, c.progress.latest().Vacancies)
	if err != nil {
		return Preview{}, err
	}

	p := Preview{Reload: append([]string{}, reasons...), Rejected: []Problem{}}
	for e := range endpoints.All(after, byPendingReload) {
		if old := endpoints.Get(before, e.Service, e.ID, e.Owner); old != nil && old.Generation < e.Generation {
			p.Reload = append(p.Reload, e.name()+" would be re-added")
		}
	}
	for _, r := range rejections {
		p.Rejected = append(p.Rejected, r.problem(owner))
	}
	for _, name := range after.serviceNames() {
		known := before.rejected(name)
		for _, problem := range after.rejected(name) {
			if !slices.Contains(known, problem) {
				p.Rejected = append(p.Rejected, problem)
			}
		}
	}
	p.Diff, err = plan.Unified()
	return p, err
}
