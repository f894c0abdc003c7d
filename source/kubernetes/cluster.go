package kubernetes

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/lb"
)

// A cluster has the objects from which plans are made.
type cluster struct {
	*source
	tracker  *tracker
	replicas *replicas
	// onStatus is called when nothing but an object's status has changed.
	onStatus func()

	services  api.Store[*corev1.Service]
	secrets   api.Store[*corev1.Secret]
	ingresses api.Store[*networkingv1.Ingress]
	classes   api.Store[*networkingv1.IngressClass]
	gateways  gatewayStores
	// lacks says what was asked for, and cannot be done here.
	lacks []lb.Note
}

func followCluster(s *source, k kinds, o offer, t *tracker, r *replicas, onStatus func()) *cluster {
	c := &cluster{source: s, tracker: t, replicas: r, onStatus: onStatus}
	c.services = follow[*corev1.Service](c, k.services, nil)
	c.ingresses = follow(c, k.ingresses, c.keepOurStatusEntry)
	c.secrets = api.Follow(t.Watcher, k.secrets, api.Handling[*corev1.Secret]{
		Trim: ingress.TrimSecret,
		Changed: func(old, now *corev1.Secret) {
			t.replanIf(old == nil || now == nil || !reflect.DeepEqual(old.Data, now.Data))
		},
	})
	c.classes = follow[*networkingv1.IngressClass](c, k.ingressClasses, nil)
	if err := k.gatewayFault(o); err != nil {
		c.lacks = append(c.lacks, fault("gateway api", err))
	} else if o.has(k.gatewayClasses, k.gateways, k.httpRoutes) {
		c.followGateways(k, o)
	}
	if s.options.TieHosts && !o.has(k.leases) {
		err := errors.New("hosts go by the ages of their objects alone, since lbctl may not list leases")
		c.lacks = append(c.lacks, fault("tie_hosts", err))
	}
	if s.options.ReadinessGate && !o.has(k.pods, k.leases) {
		c.lacks = append(c.lacks, fault("readiness gate", errors.New("it is off, since lbctl may not list pods and leases")))
	}
	return c
}

func fault(subject string, err error) lb.Note {
	return lb.Note{ID: subject, Message: err.Error(), Fault: true}
}

// follow has each change to a kind's objects lead to a new plan, but for one to a status, which is our own doing.
func follow[T api.Object](c *cluster, r api.Resource, trim func(T)) api.Store[T] {
	changed := func(old, now T) {
		if reflect.ValueOf(old).IsNil() || reflect.ValueOf(now).IsNil() || !onlyStatusChanged(old, now) {
			c.tracker.replan()
		} else {
			c.onStatus()
		}
	}
	return api.Follow(c.tracker.Watcher, r, api.Handling[T]{Trim: trim, Changed: changed})
}

func onlyStatusChanged(old, now metav1.Object) bool {
	// Kinds that keep no generation have 0, and then any change may be to the spec.
	sameSpec := now.GetGeneration() != 0 && old.GetGeneration() == now.GetGeneration()
	return old.GetUID() == now.GetUID() && sameSpec && maps.Equal(old.GetAnnotations(), now.GetAnnotations())
}

// keepOurStatusEntry leaves an Ingress only the managed fields that say that its status is from us.
func (c *cluster) keepOurStatusEntry(i *networkingv1.Ingress) {
	isAnothers := func(e metav1.ManagedFieldsEntry) bool { return e.Manager != c.manager() }
	i.ManagedFields = slices.DeleteFunc(i.ManagedFields, isAnothers)
}

// manager is the name under which the source writes.
func (s *source) manager() string { return fmt.Sprintf("lbctl/%.100s", s.options.IngressClass) }
