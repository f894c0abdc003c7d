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

	"github.com/lbctl/lbctl/internal/input/labels"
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

	services  lookup[*corev1.Service]
	secrets   lookup[*corev1.Secret]
	ingresses api.Store[*networkingv1.Ingress]
	classes   api.Store[*networkingv1.IngressClass]
	gateways  gatewayStores
	// lacks says what was asked for, and cannot be done here.
	lacks []lb.Note
}

func followCluster(s *source, k kinds, o offer, t *tracker, r *replicas, onStatus func()) *cluster {
	c := &cluster{source: s, tracker: t, replicas: r, onStatus: onStatus}
	c.classes = follow(c, k.ingressClasses, interest[*networkingv1.IngressClass]{})
	c.ingresses = follow(c, k.ingresses, interest[*networkingv1.Ingress]{trim: c.keepOurStatusEntry, matters: c.serves})
	c.services.store = follow(c, k.services, interest[*corev1.Service]{
		keys:    underAnnotated,
		matters: func(s *corev1.Service) bool { return labels.Any(s.Annotations) || c.services.wasAsked(s) },
	})
	c.secrets.store = follow(c, k.secrets, interest[*corev1.Secret]{
		trim:    ingress.TrimSecret,
		matters: c.secrets.wasAsked,
		same:    func(old, now *corev1.Secret) bool { return reflect.DeepEqual(old.Data, now.Data) },
	})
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

// An interest says what a plan reads of the objects of one kind. Each part is optional.
type interest[T api.Object] struct {
	trim func(T)
	keys func(T) []string
	// matters reports whether a plan reads an object at all. Default: it does.
	matters func(T) bool
	// same reports whether two versions are alike for a plan. Default: they differ only in their status, which is our own doing.
	same func(old, now T) bool
}

// follow has each change to a kind's objects lead to a new plan, if it could change the plan.
func follow[T api.Object](c *cluster, r api.Resource, in interest[T]) api.Store[T] {
	if in.same == nil {
		in.same = onlyStatusChanged[T]
	}
	exists := func(o T) bool { return !reflect.ValueOf(o).IsNil() }
	matters := func(o T) bool { return exists(o) && (in.matters == nil || in.matters(o)) }
	changed := func(old, now T) {
		switch {
		case !matters(old) && !matters(now):
		case exists(old) && exists(now) && in.same(old, now):
			c.onStatus()
		default:
			c.tracker.replan()
		}
	}
	return api.Follow(c.tracker.Watcher, r, api.Handling[T]{Trim: in.trim, Keys: in.keys, Changed: changed})
}

func onlyStatusChanged[T api.Object](old, now T) bool {
	// Kinds that keep no generation have 0, and then any change may be to the spec.
	sameSpec := now.GetGeneration() != 0 && old.GetGeneration() == now.GetGeneration()
	return old.GetUID() == now.GetUID() && sameSpec && maps.Equal(old.GetAnnotations(), now.GetAnnotations())
}

// annotated is the key of the Services that have an annotation of ours.
const annotated = "annotated"

func underAnnotated(s *corev1.Service) []string {
	if labels.Any(s.Annotations) {
		return []string{annotated}
	}
	return nil
}

func (c *cluster) serves(i *networkingv1.Ingress) bool {
	return c.ingressClass().Serves(i, c.classes.All())
}

func (s *source) ingressClass() ingress.Options {
	return ingress.Options{Class: s.options.IngressClass, Controller: s.options.Controller}
}

// passedOver returns a note for each Ingress and Service that is not ours.
func (c *cluster) passedOver() []lb.Note {
	objects := ingress.Objects{Ingresses: c.ingresses.All(), Classes: c.classes.All(), Services: c.services.store.All()}
	return ingress.PassedOver(objects, c.ingressClass())
}

// keepOurStatusEntry leaves an Ingress only the managed fields that say that its status is from us.
func (c *cluster) keepOurStatusEntry(i *networkingv1.Ingress) {
	isAnothers := func(e metav1.ManagedFieldsEntry) bool { return e.Manager != c.manager() }
	i.ManagedFields = slices.DeleteFunc(i.ManagedFields, isAnothers)
}

// manager is the name under which the source writes.
func (s *source) manager() string { return fmt.Sprintf("lbctl/%.100s", s.options.IngressClass) }
