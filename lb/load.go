package lb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// start launches HAProxy on what is wanted. Nothing is serving, so the config is checked only if that fails.
func (r *reconciler) start(ctx context.Context) error {
	r.forgetWorkers()
	r.process.stamp = ""
	r.process.binds = nil
	if err := r.testBinds(r.want); err != nil {
		return err
	}
	files, err := r.install(r.want)
	if err != nil {
		return err
	}
	began := time.Now()
	processes, err := r.haproxy.Launch(ctx)
	if err != nil {
		return cmp.Or(r.haproxy.Check(ctx, files), err)
	}
	r.reloads.cost = time.Since(began)
	if err := r.confirm(ctx, processes, files, r.want.clone()); err != nil {
		return err
	}
	r.loaded()
	r.history.add(Record{Kind: KindStarted, Message: fmt.Sprintf("HAProxy %s, as process %d", processes.Version, processes.Master)})
	return nil
}

// vet reports why HAProxy could not reload with what is wanted.
func (r *reconciler) vet(ctx context.Context) error {
	files, err := r.files.render(r.want.config())
	if err != nil {
		return err
	}
	if err := r.testBinds(r.want); err != nil {
		return err
	}
	return r.haproxy.Check(ctx, files)
}

// install writes the files for a model.
func (r *reconciler) install(m model) (render.Files, error) {
	files, err := r.files.render(m.config())
	if err != nil {
		return files, err
	}
	if err := r.haproxy.Install(files); err != nil {
		return files, fmt.Errorf("write HAProxy's files: %w", err)
	}
	return files, nil
}

// confirm makes sure that a new worker has loaded the files of a model, which is then what HAProxy has.
func (r *reconciler) confirm(ctx context.Context, processes haproxy.Processes, files render.Files, m model) error {
	stamp, err := r.haproxy.Stamp(ctx, processes.Workers[0])
	if err != nil {
		return fmt.Errorf("confirm the new worker: %w", err)
	}
	if stamp != files.Stamp {
		return errors.New("the new worker did not load the config that was written for it")
	}
	r.process.Processes = processes
	r.process.stamp = stamp
	r.process.firstChecks = files.FirstChecks
	r.process.foreign = ""
	r.process.binds = nil
	for _, f := range m.frontends {
		r.process.binds = append(r.process.binds, f.Bind)
	}
	r.have = m
	r.dirty = nil
	r.dirtyRoutes = nil
	r.reframed = ""
	clear(r.reshaped)
	clear(r.socket.failures)
	r.socket.unsure = false
	r.files.stale = false
	r.certificates.dirty = false
	return nil
}

// testBinds tries the addresses that HAProxy does not hold already.
func (r *reconciler) testBinds(m model) error {
	for _, f := range m.frontends {
		if r.process.binds == nil && strings.Contains(r.process.stamp+":", fmt.Sprintf(":%d:", f.Bind.Port())) {
			continue // an HAProxy that v0.1.0 started tells only its ports
		}
		if err := r.haproxy.TestBind(f.Bind, r.process.binds); err != nil {
			return bindError{fmt.Errorf("listener %s: %w", f.Name, err)}
		}
	}
	return nil
}

// loaded settles all that was waiting for a new worker.
func (r *reconciler) loaded() {
	r.reloads.reconsider()
	for s := range r.audit.repairs {
		r.recordRepairs(s)
	}
	for _, b := range r.want.backends {
		r.noteStarting(b)
	}
	if r.audit.began.IsZero() {
		r.audit.began = time.Now()
	}
	r.prove(slices.Collect(maps.Keys(r.want.backends)))
	// Only the generations in the view that was rendered: a later re-add is still owed its reload.
	_, _ = r.store.update(origin{}, func(tx *txn) error {
		for rendered := range endpoints.All(r.view, byPendingReload) {
			if row := endpoints.Get(tx, rendered.Service, rendered.ID, rendered.Owner); row != nil {
				e := *row
				e.Loaded = min(e.Loaded+rendered.Generation-rendered.Loaded, e.Generation)
				endpoints.Put(tx, &e)
			}
		}
		return nil
	})
}
