package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// ReadinessGate is the conditionType of a pod's readiness gate that turns true once every replica's HAProxy serves that pod.
const ReadinessGate = "lbctl/serving"

// gatePoll is how often the endpoints of pods at the gate are looked at.
const gatePoll = 100 * time.Millisecond

// A gate puts a pod in rotation when nothing else keeps it from being ready, and then says so to Kubernetes.
type gate struct {
	clients  api.Clients
	tracker  *tracker
	replicas *replicas
	pods     api.Store[*corev1.Pod]
	wake     chan struct{}

	mu       sync.Mutex
	arrivals []arrival
	err      error
}

// An arrival is an endpoint of a pod at the gate, with the revision that reported it.
type arrival struct {
	pod      *corev1.Pod
	endpoint lb.Selector
	revision lb.Revision
}

func newGate(clients api.Clients, t *tracker, r *replicas) *gate {
	return &gate{clients: clients, tracker: t, replicas: r, wake: make(chan struct{}, 1)}
}

func (g *gate) nudge() { wake.Nudge(g.wake) }

func (g *gate) follow(pods api.Resource) {
	g.tracker.gate = g
	g.pods = api.Follow(g.tracker.Watcher, pods, api.Handling[*corev1.Pod]{
		Trim: trimPod,
		Changed: func(old, now *corev1.Pod) {
			if pod := cmp.Or(now, old); hasGate(pod) {
				g.tracker.touchPod(pod.UID)
			}
		},
	})
}

func trimPod(p *corev1.Pod) {
	trimmed := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: p.Namespace, Name: p.Name, UID: p.UID,
		ResourceVersion: p.ResourceVersion, DeletionTimestamp: p.DeletionTimestamp,
	}}
	if hasGate(p) {
		trimmed.Spec.ReadinessGates = p.Spec.ReadinessGates
		trimmed.Status.Conditions = p.Status.Conditions
	}
	*p = trimmed
}

func hasGate(p *corev1.Pod) bool {
	return slices.Contains(p.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: ReadinessGate})
}

func conditionOf(p *corev1.Pod, kind corev1.PodConditionType) (found corev1.PodCondition, holds bool) {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			found = c
		}
	}
	return found, found.Status == corev1.ConditionTrue
}

// isFit reports whether a pod is ready, or would be but for our gate. The reason tells that from a pod whose node is lost.
func isFit(p *corev1.Pod) bool {
	ready, isReady := conditionOf(p, corev1.PodReady)
	isOtherShut := func(gate corev1.PodReadinessGate) bool {
		_, isOpen := conditionOf(p, gate.ConditionType)
		return !isOpen && gate.ConditionType != ReadinessGate
	}
	onlyOurs := ready.Reason == "ReadinessGatesNotReady" && !slices.ContainsFunc(p.Spec.ReadinessGates, isOtherShut)
	return hasGate(p) && p.DeletionTimestamp == nil && (isReady || onlyOurs)
}

// admit returns some slices with the pods that are fit marked as ready, and by endpoint those of them that wait.
// The gate may be nil.
func (g *gate) admit(list []*discoveryv1.EndpointSlice) ([]*discoveryv1.EndpointSlice, map[string]*corev1.Pod) {
	if g == nil {
		return list, nil
	}
	waiting := map[string]*corev1.Pod{}
	for i, slice := range list {
		for j, e := range slice.Endpoints {
			if e.TargetRef == nil || len(e.Addresses) == 0 {
				continue
			}
			pod := g.pods.Get(slice.Namespace + "/" + e.TargetRef.Name)
			if pod == nil || pod.UID != e.TargetRef.UID || !isFit(pod) {
				continue
			}
			if list[i] == slice {
				list[i] = slice.DeepCopy()
			}
			list[i].Endpoints[j].Conditions.Ready = new(true)
			if _, isOpen := conditionOf(pod, ReadinessGate); !isOpen {
				waiting[endpointOf(e, "").ID] = pod
			}
		}
	}
	return list, waiting
}

// reported replaces the arrivals of the services that pass a test. The gate may be nil.
func (g *gate) reported(covers func(service string) bool, arrivals []arrival, revision lb.Revision) {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.arrivals = slices.DeleteFunc(g.arrivals, func(a arrival) bool { return covers(a.endpoint.Service) })
	for _, a := range arrivals {
		a.revision = revision
		g.arrivals = append(g.arrivals, a)
	}
	g.nudge()
}

func (g *gate) run(ctx context.Context) {
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-g.wake:
		case <-again:
		}
		g.mu.Lock()
		arrivals := slices.Clone(g.arrivals)
		g.mu.Unlock()

		err := g.round(ctx, arrivals)

		g.mu.Lock()
		g.tracker.replanIf((err == nil) != (g.err == nil))
		g.err = err
		g.mu.Unlock()
		again = nil
		if err != nil {
			again = time.After(surveyInterval)
		} else if len(arrivals) > 0 {
			again = time.After(gatePoll)
		}
	}
}

func (g *gate) round(ctx context.Context, arrivals []arrival) (err error) {
	brief, cancel := context.WithTimeout(ctx, gatePoll)
	defer cancel()
	served := map[string]*corev1.Pod{}
	for _, a := range arrivals {
		served[string(a.pod.UID)] = a.pod
	}
	for _, a := range arrivals {
		if !g.serves(brief, a) {
			delete(served, string(a.pod.UID))
		}
	}
	g.replicas.announce(slices.Collect(maps.Keys(served)))

	for uid, pod := range served {
		if g.replicas.leads() && g.replicas.allServe(uid) {
			err = cmp.Or(err, g.open(ctx, pod))
		}
	}
	return err
}

func (g *gate) serves(ctx context.Context, a arrival) bool {
	sink := g.tracker.sink
	if roster.UnlessRejected(sink.Wait(ctx, a.revision)) != nil {
		return false
	}
	found, _ := sink.Endpoints(a.endpoint)
	return slices.ContainsFunc(found, func(e lb.EndpointStatus) bool { return e.State == lb.Serving })
}

func (g *gate) open(ctx context.Context, pod *corev1.Pod) error {
	condition, _ := json.Marshal(corev1.PodCondition{ // the API's types always encode
		Type:               ReadinessGate,
		Status:             corev1.ConditionTrue,
		Reason:             "Serving",
		LastTransitionTime: metav1.Now(),
	})
	// The UID keeps it from a later pod of the same name.
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q}, "status": {"conditions": [%s]}}`, pod.UID, condition)
	err := g.clients.Core.Patch(types.StrategicMergePatchType).Timeout(writeTimeout).
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("status").Body(patch).Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("open the readiness gate of %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

func (g *gate) lastError() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.err
}
