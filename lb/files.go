package lb

import (
	"fmt"
	"maps"
	"time"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/render"
)

// writeInterval spaces the writes of the files. It leaves time for one to end within a second of a change.
const writeInterval = 400 * time.Millisecond

// The files follow the socket, so that anyone's reload finds the present state.
// Writing them costs in proportion to the whole config, so it is done on the side.
type fileState struct {
	renderer render.Renderer
	stale    bool
	due      time.Time
	// writing is closed when the write in progress ends. Until then the renderer and err are its own.
	writing chan struct{}
	err     error
}

// join waits for the write in progress, if any.
func (f *fileState) join() {
	if f.writing != nil {
		<-f.writing
		f.writing = nil
		f.stale = f.stale || f.err != nil
	}
}

func (f *fileState) render(c render.Config) (render.Files, error) {
	f.join()
	return f.renderer.Render(c)
}

func (r *reconciler) writeBehind() {
	f := &r.files
	if f.writing != nil {
		select {
		case <-f.writing:
			f.join()
		default:
			return // look starts a pass soon enough
		}
	}
	if !f.stale {
		return
	}
	if f.due.IsZero() {
		f.due = time.Now().Add(writeInterval)
	}
	if r.due(f.due) {
		r.writeNow()
	}
}

// writeNow starts to write the last good config: the settings that HAProxy runs, with the servers as they are wanted.
func (r *reconciler) writeNow() {
	f := &r.files
	f.join()
	f.stale = false
	f.due = time.Time{}
	if r.process.foreign != "" { // have's settings have passed no check
		return
	}
	good := r.have
	good.routes = r.soundRoutes()
	config := good.config()
	for i, b := range config.Backends {
		if want := r.want.backends[b.Name]; want != nil {
			config.Backends[i].Servers = want.Servers
		}
	}
	done := make(chan struct{})
	f.writing = done
	go func() {
		defer close(done)
		files, err := f.renderer.Render(config)
		if err == nil {
			err = r.haproxy.Install(files)
		}
		f.err = err
		if err != nil {
			err = fmt.Errorf("write HAProxy's files: %w", err)
		}
		r.problems.set(ProblemStorageFailing, "config", err)
	}()
}

// soundRoutes returns the wanted routes, but those that wait for a reload as they are running.
func (r *reconciler) soundRoutes() map[route.ID]string {
	routes := maps.Clone(r.want.routes)
	for k := range r.dirtyRoutes {
		if !r.routeAwaitsReload(k) {
			continue
		}
		if running := r.have.routes[k]; r.have.backends[render.Backends(running)[0]] != nil {
			routes[k] = running
		} else {
			delete(routes, k)
		}
	}
	return routes
}
