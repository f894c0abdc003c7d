package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

const (
	// roundInterval is the time between rounds when nothing changes.
	roundInterval = 5 * time.Second
	writeTimeout  = 30 * time.Second
	// statusInterval spaces the writes of one status to one object,
	// so that two controllers with one class do not race each other.
	statusInterval = 30 * time.Second
)

// A writer tells each object what became of it. It runs in the background, so that no route waits for a write.
type writer struct {
	*source
	clients  api.Clients
	tracker  *tracker
	replicas *replicas
	wake     chan struct{}
	// until holds the writes that were made, with the time before which each is not repeated.
	until map[string]time.Time

	mu       sync.Mutex
	latest   *outcome
	revision lb.Revision
	err      error
}

func newWriter(s *source, clients api.Clients, t *tracker, r *replicas) *writer {
	return &writer{
		source:   s,
		clients:  clients,
		tracker:  t,
		replicas: r,
		wake:     make(chan struct{}, 1),
		until:    map[string]time.Time{},
	}
}

func (w *writer) nudge() { wake.Nudge(w.wake) }

func (w *writer) applied(o outcome, revision lb.Revision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest = &o
	w.revision = revision
	w.nudge()
}

// lastError returns the first error of the last round.
func (w *writer) lastError() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

func (w *writer) run(ctx context.Context, c *cluster) {
	var couldRenew bool
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case <-time.After(roundInterval):
		}
		w.mu.Lock()
		latest, revision, was := w.latest, w.revision, w.err
		w.mu.Unlock()
		if latest == nil {
			continue
		}

		err := w.round(ctx, c, latest, revision)

		w.mu.Lock()
		w.err = err
		w.mu.Unlock()
		renews := w.replicas.lastError() == nil
		sameListeners := reflect.DeepEqual(latest.listeners, w.tracker.sink.ConfigListeners())
		isStale := !sameListeners || !maps.Equal(latest.ports, c.publishedPorts())
		w.tracker.replanIf(isStale || (err == nil) != (was == nil) || renews != couldRenew)
		couldRenew = renews
	}
}

// round waits until HAProxy has the plan, so that a status says only what is served.
func (w *writer) round(ctx context.Context, c *cluster, o *outcome, revision lb.Revision) (err error) {
	waiting, cancel := context.WithTimeout(ctx, roundInterval)
	defer cancel()
	if unlessRejected(w.tracker.sink.Wait(waiting, revision)) != nil {
		return nil // the Controller reports why, and the next round tries again
	}
	w.replicas.join()
	if !w.replicas.leads() {
		return nil
	}

	maps.DeleteFunc(w.until, func(_ string, until time.Time) bool { return until.Before(time.Now()) })
	problems := w.tracker.sink.Rejected()
	for _, u := range o.Gateways.Updates(c.gatewayObjects(), problems) {
		err = cmp.Or(err, unlessOvertaken(w.putStatus(ctx, w.clients.Gateway, u.Resource, u.Object, u.Status)))
	}
	return cmp.Or(err, w.tellIngresses(ctx, c, o.Ingresses, problems))
}

// putStatus replaces the status of one version of an object.
func (w *writer) putStatus(ctx context.Context, client rest.Interface, resource string, o metav1.Object, status []byte) error {
	const format = `[{"op": "add", "path": "/metadata/resourceVersion", "value": %q}, ` +
		`{"op": "add", "path": "/status", "value": %s}]`
	return client.Patch(types.JSONPatchType).Timeout(writeTimeout).Param("fieldManager", w.manager()).
		NamespaceIfScoped(o.GetNamespace(), o.GetNamespace() != "").Resource(resource).Name(o.GetName()).SubResource("status").
		Body(fmt.Appendf(nil, format, o.GetResourceVersion(), status)).Do(ctx).Error()
}

// unlessOvertaken drops the error for an object that has changed or is going, which leads to another round.
func unlessOvertaken(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}

// once makes a write, unless it was made within span.
func (w *writer) once(key string, span time.Duration, write func() error) error {
	if _, made := w.until[key]; made {
		return nil
	}
	if err := write(); err != nil && !apierrors.IsAlreadyExists(err) {
		return unlessOvertaken(err)
	}
	w.until[key] = time.Now().Add(span)
	return nil
}
