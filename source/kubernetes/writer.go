package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/kube/gateway"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/parts"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

const (
	// roundInterval is the time between the rounds that look at all objects.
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
	// ingresses and gateways have what became of the objects, by the plans that the writer has taken.
	ingresses map[types.UID]*ingress.Result
	gateways  gateway.Ledger

	mu sync.Mutex
	// updates are yet to be taken, and latest is the last of all. revision has it.
	updates  []plan.Update
	latest   *outcome
	revision lb.Revision
	due      duty
	err      error
}

// A duty is the objects that a round is to look at: all, or some. It always looks at those of Gateway API that are no routes.
type duty struct {
	all  bool
	some set.Set[parts.Key]
}

func newWriter(s *source, clients api.Clients, t *tracker, r *replicas) *writer {
	return &writer{
		source:   s,
		clients:  clients,
		tracker:  t,
		replicas: r,
		wake:     make(chan struct{}, 1),
		until:    map[string]time.Time{},

		ingresses: map[types.UID]*ingress.Result{},
		due:       duty{all: true},
	}
}

// touch has the writer look at an object, if it is of a kind whose status it writes.
func (w *writer) touch(key parts.Key) {
	if !slices.Contains([]string{"Service", "Secret", "ConfigMap", "Namespace"}, key.Kind) {
		w.add(func(d *duty) { d.some.Add(key) })
	}
}

func (w *writer) touchAll() { w.add(func(d *duty) { d.all = true }) }

func (w *writer) add(change func(*duty)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.due)
	wake.Nudge(w.wake)
}

func (w *writer) applied(o outcome, revision lb.Revision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest = &o
	w.revision = revision
	if len(o.Gone)+len(o.Made) > 0 {
		w.updates = append(w.updates, o.Update)
		wake.Nudge(w.wake)
	}
}

// take enters the plans that have come, and returns the last, with what there is to do. Before the first there is nothing.
func (w *writer) take() (*outcome, lb.Revision, duty) {
	w.mu.Lock()
	latest, revision, updates, due := w.latest, w.revision, w.updates, w.due
	if latest != nil {
		w.updates, w.due = nil, duty{}
	}
	w.mu.Unlock()
	for _, u := range updates {
		w.enter(u)
		for _, p := range slices.Concat(u.Gone, u.Made) {
			for _, member := range p.Members {
				due.some.Add(member)
			}
		}
	}
	return latest, revision, due
}

func (w *writer) enter(u plan.Update) {
	if w.gateways.Frame == nil { // the planner outlives a reconnect, so this writer never had the parts that have gone
		u.Gone = nil
	}
	for _, p := range u.Gone {
		w.gateways.Remove(p.Gateways)
		for _, result := range p.Ingresses {
			delete(w.ingresses, result.UID)
		}
	}
	for _, p := range u.Made {
		w.gateways.Add(p.Gateways)
		for _, result := range p.Ingresses {
			w.ingresses[result.UID] = result
		}
	}
}

// lastError returns the first error of the last round.
func (w *writer) lastError() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

func (w *writer) run(ctx context.Context, c *cluster) {
	var couldRenew bool
	everything := time.NewTicker(roundInterval)
	defer everything.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case <-everything.C:
			w.touchAll()
			continue
		}
		latest, revision, due := w.take()
		if latest == nil {
			continue
		}

		was := w.lastError()
		err := w.round(ctx, c, due, revision)
		if !due.all {
			err = cmp.Or(err, was) // only a look at all can show that it is over
		}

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
func (w *writer) round(ctx context.Context, c *cluster, due duty, revision lb.Revision) (err error) {
	waiting, cancel := context.WithTimeout(ctx, roundInterval)
	defer cancel()
	if roster.UnlessRejected(w.tracker.sink.Wait(waiting, revision)) != nil {
		return nil // the Controller reports why, and the next round for all tries again
	}
	w.replicas.join()
	if !w.replicas.leads() {
		return nil
	}

	objects, ingresses := c.gateways.frame(), []*networkingv1.Ingress{}
	for key := range due.some {
		o := c.find(key)
		objects.AddRoute(o)
		if i, isIngress := o.(*networkingv1.Ingress); isIngress {
			ingresses = append(ingresses, i)
		}
	}
	if due.all {
		objects, ingresses = c.gateways.all(), c.ingresses.All()
		maps.DeleteFunc(w.until, func(_ string, until time.Time) bool { return until.Before(time.Now()) })
	}

	problems := w.tracker.sink.Rejected()
	for _, u := range w.gateways.Updates(objects, problems) {
		err = cmp.Or(err, unlessOvertaken(w.putStatus(ctx, w.clients.Gateway, u.Resource, u.Object, u.Status)))
	}
	return cmp.Or(err, w.tellIngresses(ctx, c, ingresses, problems))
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
