package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// writeInterval spaces the writes of the files. It leaves time for one to end within a second of a change.
const writeInterval = 400 * time.Millisecond

// slowWrite is how long a write may take before that is a problem.
const slowWrite = 12 * time.Second

var errSlowWrite = errors.New("the disk does not finish writing HAProxy's files")

// The files follow the socket, so that anyone's reload finds the present state.
// Writing them costs in proportion to the whole config, so it is done on the side.
type files struct {
	*env
	models *models
	syncer *syncer

	// renderer belongs to the write in progress, if there is one. That sends its result on writing.
	renderer   render.Renderer
	writing    chan error
	began, due time.Time
	// writingEdits is the models' count of edits when the last write began, and writtenEdits that of the last to end.
	writingEdits, writtenEdits int
	// checked has the files of the config that is being checked, whose keys a write must not delete.
	checked []render.File
	// written has the backends and routes of the files, and is nil if those are not known.
	// beingWritten has those of the write in progress, if any.
	written, beingWritten *model
	// offerErr is why the last offer failed.
	offerErr error
}

// writeIfDue starts a write if the files have lacked a change for long enough.
func (f *files) writeIfDue() {
	if f.writing != nil {
		select {
		case err := <-f.writing:
			f.finish(err)
		default:
			if time.Since(f.began) > slowWrite {
				f.store.Observe(Problem{Condition: FilesUnwritable, Err: errSlowWrite})
			}
			return // the next look at the process starts a pass soon enough
		}
	}
	if !f.models.unwritten {
		f.due = time.Time{} // a reload may have written them
		return
	}
	if f.due.IsZero() {
		f.due = time.Now().Add(writeInterval)
	}
	if f.alarm.due(f.due) {
		f.write()
	}
}

// catchUp reports whether the files have had a write since the models' count of edits was as given. If not, it hurries one.
func (f *files) catchUp(edits int) bool {
	if f.writtenEdits >= edits || !f.models.unwritten && f.writing == nil {
		return true
	}
	f.due = time.Now()
	f.alarm.after(2 * time.Millisecond)
	return false
}

// mayHave reports whether the files, as they are or are about to be, could pass a test.
func (f *files) mayHave(test func(*model) bool) bool {
	return f.written == nil || test(f.written) || f.beingWritten != nil && test(f.beingWritten)
}

func (f *files) mayHaveBackend(name string) bool {
	return f.mayHave(func(m *model) bool { return m.backends[name] != nil })
}

// mayRoute reports whether the files could send the requests of a route anywhere.
func (f *files) mayRoute(id route.ID) bool {
	return f.mayHave(func(m *model) bool {
		return slices.ContainsFunc(append(id.Wider(), id), func(id route.ID) bool { return m.routes[id] != "" })
	})
}

// write starts to write the last good config.
func (f *files) write() {
	f.join()
	f.models.markWritten()
	f.due = time.Time{}
	if f.models.foreignReason != "" { // the running model's settings have passed no check
		return
	}

	good, config := f.lastGood()
	f.beingWritten = &model{backends: maps.Clone(good.backends), routes: good.routes}
	checked := f.checked
	result := make(chan error, 1)
	f.writing = result
	f.began = time.Now()
	f.writingEdits = f.models.edits
	go func() {
		rendered, err := f.renderer.Render(config)
		if err == nil {
			err = f.haproxy.Install(withFiles(rendered, checked))
		}
		result <- err
	}()
}

// withFiles adds the further files whose names are new.
func withFiles(files render.Files, more []render.File) render.Files {
	var names set.Set[string]
	for _, file := range files.Support {
		names.Add(file.Name)
	}
	for _, file := range more {
		if names.Add(file.Name) {
			files.Support = append(files.Support, file)
		}
	}
	return files
}

// check has HAProxy check some files, while the changes that a phase allows go on.
func (f *files) check(ctx context.Context, p phase, candidate render.Files) (err error) {
	f.join()
	f.checked = candidate.Support
	f.meanwhile.duringCheck(ctx, p, func() { err = f.haproxy.Check(ctx, candidate) })
	f.checked = nil
	return err
}

// join waits for the write in progress, if any.
func (f *files) join() {
	if f.writing != nil {
		f.finish(<-f.writing)
	}
}

func (f *files) finish(err error) {
	f.writing = nil
	f.writtenEdits = f.writingEdits
	f.written, f.beingWritten = f.beingWritten, nil
	if err != nil {
		f.written = nil
		f.models.markUnwritten()
		err = fmt.Errorf("write HAProxy's files: %w", err)
	}
	f.store.Observe(Problem{Condition: FilesUnwritable, Err: err})
}

// lastGood returns the settings that HAProxy runs, with the servers and routes as they are wanted.
func (f *files) lastGood() (model, render.Config) {
	good := f.models.running
	good.routes = f.soundRoutes()
	good.rules = f.soundRules()
	config := good.config()
	restored := f.models.withoutEjections()
	for i, b := range config.Backends {
		if servers, ok := restored[b.Name]; ok {
			config.Backends[i].Servers = servers
		} else if want := f.models.want.backends[b.Name]; want != nil {
			config.Backends[i].Servers = want.Servers
		}
	}
	return good, config
}

// soundRoutes returns the wanted routes, but those that wait for a reload as they are running.
func (f *files) soundRoutes() map[route.ID]string {
	m := f.models
	routes := maps.Clone(m.want.routes)
	for id := range m.dirtyRoutes {
		if !f.syncer.routeAwaitsReload(id) {
			continue
		}
		running := m.running.routes[id]
		backends := rules.BackendsOf(running)
		isRunning := func(name string) bool { return m.running.backends[name] != nil }
		if running != "" && len(backends) == 0 || slices.ContainsFunc(backends, isRunning) {
			routes[id] = running
		} else {
			delete(routes, id)
		}
	}
	return routes
}

// soundRules returns the wanted entries, and the running ones that may still be counted on.
func (f *files) soundRules() map[rules.Entry]string {
	m := f.models
	entries := maps.Clone(m.want.rules)
	for e := range m.staleRules {
		entries[e] = m.running.rules[e]
	}
	for e := range m.dirtyRules {
		if running, ok := m.running.rules[e]; ok && m.ruleAwaitsReload(e) {
			entries[e] = running
		}
	}
	return entries
}

// render returns the files for a model, once no write is in progress.
func (f *files) render(m model) (render.Files, error) {
	f.join()
	return f.renderer.Render(m.config())
}

// install writes the files for a model, and waits for that.
func (f *files) install(m model) (render.Files, error) {
	rendered, err := f.render(m)
	if err != nil {
		return rendered, err
	}
	f.written = &model{backends: maps.Clone(m.backends), routes: maps.Clone(m.routes)}
	err = f.haproxy.Install(rendered)
	if err != nil {
		f.written = nil
		err = unwritable{fmt.Errorf("write HAProxy's files: %w", err)}
	}
	f.store.Observe(Problem{Condition: FilesUnwritable, Err: err})
	return rendered, err
}

// unwritable is why the files could not be installed. The last good ones are still there.
type unwritable struct{ error }

// offer keeps the files current for an HAProxy that someone else has yet to start on them.
func (f *files) offer(ctx context.Context) error {
	f.join()
	if !f.models.unwritten {
		return f.offerErr
	}
	f.models.markWritten()
	f.written = nil

	rendered, err := f.render(f.models.want)
	if err == nil {
		err = f.haproxy.Check(ctx, rendered)
	}
	if err == nil {
		err = f.haproxy.Install(rendered)
	}
	f.offerErr = err
	if errors.As(err, new(*haproxy.ConfigError)) {
		f.offerErr = errors.New(err.Error()) // as plain text, so that the isolator acts on it only this once
	}
	return err
}
