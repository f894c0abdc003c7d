package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/wake"
)

// Each replica that serves keeps a Lease of its own, since the readiness gate must hear from them all.
// The oldest is the leader, which writes every status. If for a moment two think so, both write the truth.

const (
	groupLabel = "lbctl/replicas"
	// servesAnnotation lists the pods at the gate that the replica's HAProxy serves.
	servesAnnotation = "lbctl/serves"

	leaseRenewal  = 5 * time.Second
	leaseDuration = 15 * time.Second
)

type replicas struct {
	resource api.Resource
	name     string
	// leases is nil if they cannot be had. Each replica then leads itself.
	leases api.Store[*coordinationv1.Lease]
	// joined closes once this one serves.
	joined chan struct{}
	join   func()
	wake   chan struct{}
	// readTies is what the record said when its pages were readPages.
	readPages, readTies map[string]string

	mu sync.Mutex
	// heard has when each Lease last changed, by our own clock.
	heard  map[string]time.Time
	serves string
	// wantedTies is nil unless hosts are tied.
	wantedTies map[string]string
	err        error
}

func newReplicas(leases api.Resource, id string) *replicas {
	r := &replicas{
		resource: leases,
		name:     "lbctl-" + id,
		joined:   make(chan struct{}),
		wake:     make(chan struct{}, 1),
		heard:    map[string]time.Time{},
	}
	r.join = sync.OnceFunc(func() { close(r.joined) })
	return r
}

// follow calls the functions when the leader, what the replicas serve, or the ties may have changed.
func (r *replicas) follow(w *api.Watcher, onLeader, onServes, onTies func()) {
	changed := func(old, now *coordinationv1.Lease) {
		if r.isPage(cmp.Or(old, now)) {
			onTies()
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if now == nil {
			delete(r.heard, old.Name)
		} else if old == nil || old.ResourceVersion != now.ResourceVersion {
			r.heard[now.Name] = time.Now()
		}
		if old == nil || now == nil {
			onLeader()
			wake.Nudge(r.wake)
		}
		onServes()
	}
	r.leases = api.Follow(w, r.resource, api.Handling[*coordinationv1.Lease]{Changed: changed})
	w.Go(func(ctx context.Context) { r.run(ctx, onLeader) })
}

func (r *replicas) run(ctx context.Context, onLeader func()) {
	select {
	case <-ctx.Done():
	case <-r.joined:
	}
	for ctx.Err() == nil {
		err := cmp.Or(r.renew(ctx), r.recordTies(ctx))
		r.mu.Lock()
		r.err = err
		r.mu.Unlock()
		if err != nil {
			onLeader()
		}
		if _, lapsed := r.members(); r.leads() {
			for _, lease := range lapsed {
				r.remove(ctx, lease.Name)
			}
		}
		select {
		case <-ctx.Done():
		case <-r.wake:
		case <-time.After(leaseRenewal):
		}
	}
}

func (r *replicas) group() string {
	_, group, _ := strings.Cut(r.resource.Labels, "=")
	return group
}

func (r *replicas) newLease(name, annotation, value string) coordinationv1.Lease {
	return coordinationv1.Lease{
		TypeMeta: metav1.TypeMeta{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease"},
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{groupLabel: r.group()},
			Annotations: map[string]string{annotation: value},
		},
	}
}

func (r *replicas) renew(ctx context.Context) error {
	r.mu.Lock()
	lease := r.newLease(r.name, servesAnnotation, r.serves)
	r.mu.Unlock()
	host, _ := os.Hostname()
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &host,
		LeaseDurationSeconds: new(int32(leaseDuration / time.Second)),
		RenewTime:            new(metav1.NowMicro()),
	}
	return r.write(ctx, lease)
}

func (r *replicas) write(ctx context.Context, lease coordinationv1.Lease) error {
	body, _ := json.Marshal(lease) // the API's types always encode
	apply := r.own(r.resource.Client.Patch(types.ApplyPatchType), lease.Name)
	apply = apply.Param("fieldManager", "lbctl").Param("force", "true")
	if err := apply.Body(body).Do(ctx).Error(); err != nil {
		return fmt.Errorf("write the Lease %s: %w", lease.Name, err)
	}
	return nil
}

func (r *replicas) own(request *rest.Request, name string) *rest.Request {
	return request.Namespace(r.resource.Namespaces[0]).Resource(r.resource.Name).Name(name).Timeout(leaseRenewal)
}

// remove may fail, and then the Lease lapses.
func (r *replicas) remove(ctx context.Context, name string) {
	r.own(r.resource.Client.Delete(), name).Do(ctx)
}

// leaveIfEnded spares the others the wait for our Lease to lapse.
func (r *replicas) leaveIfEnded(ctx context.Context) {
	if ctx.Err() != nil && r.leases != nil {
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		r.remove(brief, r.name)
	}
}

// members returns the Leases that are being renewed, oldest first, and the others.
func (r *replicas) members() (live, lapsed []*coordinationv1.Lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, lease := range r.leases.All() {
		switch heard, known := r.heard[lease.Name]; {
		case r.isPage(lease):
		case known && time.Since(heard) > leaseDuration:
			lapsed = append(lapsed, lease)
		default:
			live = append(live, lease)
		}
	}
	slices.SortFunc(live, func(a, b *coordinationv1.Lease) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return live, lapsed
}

// leads also holds for each replica if none can have a Lease.
func (r *replicas) leads() bool {
	live, _ := r.members()
	if len(live) > 0 {
		return live[0].Name == r.name
	}
	err := r.lastError()
	return r.leases == nil || apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
}

// announce tells the others which pods at the gate this replica serves.
func (r *replicas) announce(pods []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if text := strings.Join(slices.Sorted(slices.Values(pods)), " "); text != r.serves {
		r.serves = text
		wake.Nudge(r.wake)
	}
}

// allServe reports whether every replica has announced a pod.
func (r *replicas) allServe(pod string) bool {
	live, _ := r.members()
	lacks := func(l *coordinationv1.Lease) bool { return !strings.Contains(l.Annotations[servesAnnotation], pod) }
	return !slices.ContainsFunc(live, lacks)
}

func (r *replicas) lastError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}
