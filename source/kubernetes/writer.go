package kubernetes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

const (
	// roundInterval is the time between rounds when nothing changes. It also spaces the
	// writes of one status, so that two controllers with one class do not race each other.
	roundInterval = 30 * time.Second
	// eventInterval is the time between Events about one fault. They expire after an hour.
	eventInterval = 30 * time.Minute
)

// A statusAddress is one of the addresses in an Ingress's status.
type statusAddress = networkingv1.IngressLoadBalancerIngress

// A writer tells each Ingress what became of it. It runs in the background, so that no route waits for a write.
type writer struct {
	api     clients
	cluster *cluster
	sink    lb.Sink
	name    string
	replan  func()
	wake    chan struct{}
	// until holds the writes that were made, with the time before which each is not repeated.
	until map[string]time.Time

	mu            sync.Mutex
	next, present []*ingressResult
	revision      lb.Revision
	err           error
}

func newWriter(api clients, c *cluster, sink lb.Sink, name string, replan func()) *writer {
	return &writer{
		api:     api,
		cluster: c,
		sink:    sink,
		name:    name,
		replan:  replan,
		wake:    make(chan struct{}, 1),
		until:   map[string]time.Time{},
	}
}

// stage takes the results of a plan, which count once it is applied.
func (w *writer) stage(results []*ingressResult) { w.next = results }

func (w *writer) applied(revision lb.Revision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.present = w.next
	w.revision = revision
	wake.Nudge(w.wake)
}

// lastError returns the first error of the last round.
func (w *writer) lastError() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

func (w *writer) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case <-time.After(roundInterval):
		}

		w.mu.Lock()
		results := w.present
		revision := w.revision
		was := w.err
		w.mu.Unlock()

		err := w.round(ctx, results, revision)

		w.mu.Lock()
		w.err = err
		w.mu.Unlock()
		if (err == nil) != (was == nil) {
			w.replan()
		}
	}
}

// round waits until HAProxy has the plan, so that an address in a status means that the Ingress is served.
func (w *writer) round(ctx context.Context, results []*ingressResult, revision lb.Revision) error {
	waiting, cancel := context.WithTimeout(ctx, roundInterval)
	defer cancel()
	if err := w.sink.Wait(waiting, revision); err != nil && !errors.Is(err, lb.ErrRejected) {
		return nil // the Controller reports why, and the next round tries again
	}

	for key, until := range w.until {
		if until.Before(time.Now()) {
			delete(w.until, key)
		}
	}
	rejected := map[string][]string{}
	for _, p := range w.sink.Rejected() {
		rejected[p.Subject] = append(rejected[p.Subject], p.Subject+": "+p.Message)
	}
	addresses := w.addresses()

	var errs []error
	for _, v := range results {
		faults := slices.Clone(v.faults)
		for _, service := range v.services {
			faults = append(faults, rejected[service]...)
		}
		for _, fault := range faults {
			warn := func() error { return w.warn(ctx, v.Ingress, fault) }
			if err := w.once(fmt.Sprint(v.UID, fault), eventInterval, warn); err != nil {
				errs = append(errs, err)
			}
		}
		if err := w.updateStatus(ctx, v, addresses); err != nil {
			errs = append(errs, err)
		}
	}
	if len(errs) > 0 {
		return errs[0]
	}
	return nil
}

// updateStatus writes the addresses to an Ingress's status, unless it has them already.
func (w *writer) updateStatus(ctx context.Context, v *ingressResult, addresses []statusAddress) error {
	now := w.cluster.ingresses.get(keyOf(v))
	if now == nil || len(addresses) == 0 || reflect.DeepEqual(now.Status.LoadBalancer.Ingress, addresses) {
		return nil
	}
	publish := func() error { return w.publish(ctx, now, addresses) }
	return w.once(fmt.Sprint(v.UID, addresses), roundInterval, publish)
}

// once makes a write, unless it was made within span. It is no error if the Ingress, or its namespace, is going.
func (w *writer) once(key string, span time.Duration, write func() error) error {
	if _, made := w.until[key]; made {
		return nil
	}
	err := write()
	going := apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if err != nil && !going && !apierrors.IsAlreadyExists(err) {
		return err
	}
	w.until[key] = time.Now().Add(span)
	return nil
}

func (w *writer) addresses() (list []statusAddress) {
	names := w.cluster.PublishAddress
	if s := w.cluster.services.get(w.cluster.PublishService); s != nil {
		names = slices.Clone(s.Spec.ExternalIPs)
		for _, point := range s.Status.LoadBalancer.Ingress {
			names = append(names, cmp.Or(point.IP, point.Hostname))
		}
	}
	for _, name := range names {
		if net.ParseIP(name) != nil {
			list = append(list, statusAddress{IP: name})
		} else {
			list = append(list, statusAddress{Hostname: name})
		}
	}
	return list
}

func (w *writer) publish(ctx context.Context, ingress *networkingv1.Ingress, addresses []statusAddress) error {
	status := networkingv1.IngressStatus{LoadBalancer: networkingv1.IngressLoadBalancerStatus{Ingress: addresses}}
	patch, err := json.Marshal(map[string]networkingv1.IngressStatus{"status": status})
	if err != nil {
		return err
	}
	return w.api.networking.Patch(types.MergePatchType).Timeout(roundInterval).
		Namespace(ingress.Namespace).Resource("ingresses").Name(ingress.Name).SubResource("status").Body(patch).Do(ctx).Error()
}

// warn names the Event by what it says, so that replicas and restarts make one between them.
func (w *writer) warn(ctx context.Context, ingress *networkingv1.Ingress, fault string) error {
	now := metav1.Now()
	digest := sha256.Sum256([]byte(string(ingress.UID) + fault))
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("lbctl.%.10x", digest)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: networkingv1.SchemeGroupVersion.String(),
			Kind:       "Ingress",
			Namespace:  ingress.Namespace,
			Name:       ingress.Name,
			UID:        ingress.UID,
		},
		Type:           corev1.EventTypeWarning,
		Reason:         "Rejected",
		Message:        fmt.Sprintf("%.1000s", fault),
		Source:         corev1.EventSource{Component: "lbctl/" + w.name},
		Count:          1,
		FirstTimestamp: now,
		LastTimestamp:  now,
	}
	return w.api.core.Post().Timeout(roundInterval).Namespace(ingress.Namespace).Resource("events").Body(event).Do(ctx).Error()
}
