package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/render"
)

// The isolator finds what made a config unloadable, so that the store can put
// its last good version back, and everything else can go ahead.
type isolator struct {
	*env
	models  *models
	process *process
	files   *files

	// retries spaces the new tries of what was refused, and turn picks the next.
	retries wake.Backoff
	turn    int
}

func newIsolator(e *env, m *models, p *process, f *files) *isolator {
	return &isolator{env: e, models: m, process: p, files: f, retries: wake.NewBackoff(time.Second, 30*time.Second)}
}

// isolate takes the error of a start or a reload, and reports whether it has had something left out.
func (i *isolator) isolate(ctx context.Context, cause error) bool {
	if i.refuseCertificate(cause) {
		return true
	}
	if errors.As(cause, new(bindError)) {
		return i.refuseFrame(cause)
	}
	var refusal *haproxy.ConfigError
	if !errors.As(cause, &refusal) {
		return false
	}

	culprits := ServicesRefused{}
	for backend, words := range refusal.Backends {
		if i.models.want.backends[backend] != nil {
			culprits[backend] = words
		}
	}
	// Even an error in a backend may come of a change to the frame, such as a defaults snippet.
	if len(culprits) == 0 || i.settings.FrameAcceptance != Passed {
		suspects := i.suspects()
		if i.refusalWithout(ctx, slices.AppendSeq(slices.Clone(suspects), maps.Keys(culprits))) != nil {
			return i.refuseFrame(cause)
		}
		if len(culprits) == 0 {
			culprits = i.bisect(ctx, suspects, refusal)
		}
	}
	if len(culprits) == 0 {
		return false
	}
	i.observe(culprits)
	return true
}

// refuseCertificate leaves out the certificate that HAProxy's words name, if they name one.
func (i *isolator) refuseCertificate(cause error) bool {
	words := cause.Error()
	for _, c := range i.models.framer.certificates.Offers {
		if !strings.Contains(words, c.ID) && !i.namesAsDefault(words, c.ID) {
			continue
		}
		if i.models.refuseCertificate(c.ID) {
			i.store.Observe(CertificateRefused{ID: c.ID, Err: fmt.Errorf("%s from %s: %w", c.Name, c.Owner, cause)})
			return true
		}
	}
	return false
}

// namesAsDefault reports whether words name a frontend's default file, and that has a certificate.
func (i *isolator) namesAsDefault(words, id string) bool {
	return slices.ContainsFunc(i.models.want.frontends, func(f render.Frontend) bool {
		return f.TLS != nil && f.TLS.Default.ID == id && strings.Contains(words, f.Name+"/default.pem")
	})
}

// refuseFrame reports false if there is no earlier frame to go back to.
func (i *isolator) refuseFrame(cause error) bool {
	if i.settings.FrameAcceptance != Revised {
		return false
	}
	i.observe(FrameRefused{Cause: cause})
	return true
}

// suspects returns the services that could be at fault: those with a snippet, and those that HAProxy has yet to accept.
func (i *isolator) suspects() []string {
	want := i.models.want
	return slices.DeleteFunc(want.backendNames(), func(name string) bool {
		return want.backends[name].Pool.Snippet == "" && i.state.Acceptance(name) == Passed
	})
}

// bisect finds one culprit among suspects, in a number of checks that is the logarithm of theirs.
func (i *isolator) bisect(ctx context.Context, suspects []string, refusal *haproxy.ConfigError) ServicesRefused {
	if len(suspects) == 0 {
		return nil
	}
	// The config passes with the first "good" suspects in it, and fails with the first "bad".
	good, bad := 0, len(suspects)
	for bad-good > 1 {
		middle := (good + bad) / 2
		if err := i.refusalWithout(ctx, suspects[middle:]); err != nil {
			bad = middle
			refusal = err
		} else {
			good = middle
		}
	}
	return ServicesRefused{suspects[good]: refusal.Words}
}

// refusalWithout checks the wanted config with some backends reduced to their
// names, which others may refer to. It returns nil unless HAProxy refuses that.
func (i *isolator) refusalWithout(ctx context.Context, backends []string) *haproxy.ConfigError {
	m := i.models.want.clone()
	for _, name := range backends {
		m.backends[name] = &render.Backend{Name: name, Pool: render.Pool{Mode: m.backends[name].Pool.Mode}}
	}
	refusal, _ := errors.AsType[*haproxy.ConfigError](i.check(ctx, loading, m))
	if refusal == nil || len(refusal.Backends) == 0 {
		return refusal
	}

	for name := range refusal.Backends { // its very name is the fault
		delete(m.backends, name)
	}
	refusal, _ = errors.AsType[*haproxy.ConfigError](i.check(ctx, loading, m))
	return refusal
}

// check has HAProxy check a model's settings. Servers take most of its time, so
// one stands for all, unless a snippet may refer to the others.
func (i *isolator) check(ctx context.Context, p phase, m model) error {
	config := m.config()
	for n, b := range config.Backends {
		if b.Pool.Snippet == "" {
			config.Backends[n].Servers = b.Servers[:min(len(b.Servers), 1)]
		}
	}
	rendered, err := render.Render(config)
	if err != nil {
		return err
	}
	return i.files.check(ctx, p, rendered)
}

// retryRefused tries the refused frame again, and the refused services. What was
// in their way, such as a missing file or a taken port, may have gone.
func (i *isolator) retryRefused(ctx context.Context) {
	frame := i.settings.RefusedFrame
	services := i.state.Refused()
	if frame == nil && len(services) == 0 {
		i.retries.Reset()
		return
	}
	if i.retries.At.IsZero() {
		i.retries.Fail()
	}
	if !i.alarm.due(i.retries.At) {
		return
	}
	i.retries.Fail()
	i.alarm.by(i.retries.At)

	if frame != nil {
		i.retryFrame(ctx, frame)
	}
	if len(services) > 1 && i.retryTogether(ctx, services) {
		return
	}
	if len(services) > 0 {
		i.turn++
		i.retryService(ctx, services[i.turn%len(services)])
	}
}

// retrySoon is for when something has changed that may have been in their way.
func (i *isolator) retrySoon() {
	i.retries.Reset()
	i.retries.At = time.Now()
}

// retryTogether reports whether several pass at once, less those that HAProxy blames. The user's config may need them all.
func (i *isolator) retryTogether(ctx context.Context, services []RefusedService) bool {
	state := i.state
	for len(services) > 0 {
		m := i.models.want.clone()
		for _, refused := range services {
			m.backends[refused.Service] = refused.Compile()
		}
		err := i.check(ctx, checking, m)
		if err == nil {
			for _, refused := range services {
				i.store.Observe(About{State: state, Observation: ServicePasses{Service: refused.Service, Owner: refused.Owner}})
			}
			return true
		}
		refusal, ok := errors.AsType[*haproxy.ConfigError](err)
		isBlamed := func(s RefusedService) bool { return refusal.Backends[s.Service] != "" }
		if !ok || !slices.ContainsFunc(services, isBlamed) {
			break
		}
		services = slices.DeleteFunc(slices.Clone(services), isBlamed)
	}
	return false
}

func (i *isolator) retryFrame(ctx context.Context, refused *RefusedFrame) {
	state := i.state
	m := i.models.want.clone()
	i.models.framer.setFrame(&m, refused.Compile())
	if i.process.testBinds(m) == nil && i.check(ctx, checking, m) == nil {
		i.store.Observe(About{State: state, Observation: FramePasses{}})
	}
}

func (i *isolator) retryService(ctx context.Context, refused RefusedService) {
	state := i.state
	m := i.models.want.clone()
	m.backends[refused.Service] = refused.Compile()
	if i.check(ctx, checking, m) == nil {
		i.store.Observe(About{State: state, Observation: ServicePasses{Service: refused.Service, Owner: refused.Owner}})
	}
}
