package kubernetes

import (
	"errors"
	"fmt"
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/parts"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/lb"
)

// A cluster has the objects from which plans are made.
type cluster struct {
	*source
	tracker  *tracker
	replicas *replicas
	// onStatus is called when nothing but an object's status has changed.
	onStatus func(parts.Key)

	// finders has, for each kind that is followed, a function from a name to the object, or to nil.
	finders   map[string]func(name string) metav1.Object
	services  api.Store[*corev1.Service]
	ingresses api.Store[*networkingv1.Ingress]
	classes   api.Store[*networkingv1.IngressClass]
	gateways  gatewayStores
	// lacks says what was asked for, and cannot be done here. remarks is the part of the plan that has such notes.
	lacks   []lb.Note
	remarks *plan.Plan
	// ties has the hosts of all parts.
	ties map[string]string
}

func followCluster(s *source, k kinds, o offer, t *tracker, r *replicas, onStatus func(parts.Key)) *cluster {
	c := &cluster{source: s, tracker: t, replicas: r, onStatus: onStatus, remarks: &plan.Plan{}}
	c.finders = map[string]func(string) metav1.Object{}
	c.classes = follow(c, k.ingressClasses, interest[*networkingv1.IngressClass]{})
	c.ingresses = follow(c, k.ingresses, interest[*networkingv1.Ingress]{trim: c.trimIngress})
	c.services = follow(c, k.services, interest[*corev1.Service]{trim: trimService, same: sameService})
	follow(c, k.secrets, interest[*corev1.Secret]{
		trim: ingress.TrimSecret,
		same: func(old, now *corev1.Secret) bool { return reflect.DeepEqual(old.Data, now.Data) },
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
	// trim drops the rest. Default: [trimObject].
	trim func(T)
	// same reports whether two versions are alike for a plan. Default: they differ only in their status, which is our own doing.
	same func(old, now T) bool
}

// follow tells the planner of each change to a kind's objects that could change a plan.
func follow[T api.Object](c *cluster, r api.Resource, in interest[T]) api.Store[T] {
	if in.trim == nil {
		in.trim = func(o T) { trimObject(o) }
	}
	if in.same == nil {
		in.same = onlyStatusChanged[T]
	}
	exists := func(o T) bool { return !reflect.ValueOf(o).IsNil() }
	changed := func(old, now T) {
		switch {
		case !exists(now):
			c.tracker.replanFor(plan.KeyOf(old))
		case exists(old) && in.same(old, now):
			c.onStatus(plan.KeyOf(now))
		default:
			c.tracker.replanFor(plan.KeyOf(now))
		}
	}
	store := api.Follow(c.tracker.Watcher, r, api.Handling[T]{Trim: in.trim, Changed: changed})
	c.finders[plan.KindOf[T]()] = func(name string) metav1.Object {
		if o := store.Get(name); exists(o) {
			return o
		}
		return nil
	}
	return store
}

// find returns nil if there is no such object.
func (c *cluster) find(key parts.Key) metav1.Object {
	if find := c.finders[key.Kind]; find != nil {
		return find(key.Name)
	}
	return nil
}

func onlyStatusChanged[T api.Object](old, now T) bool {
	// Kinds that keep no generation have 0, and then any change may be to the spec.
	sameSpec := now.GetGeneration() != 0 && old.GetGeneration() == now.GetGeneration()
	return old.GetUID() == now.GetUID() && sameSpec && maps.Equal(old.GetAnnotations(), now.GetAnnotations())
}

func sameService(old, now *corev1.Service) bool {
	return old.UID == now.UID && maps.Equal(old.Annotations, now.Annotations) &&
		reflect.DeepEqual(old.Spec, now.Spec) && reflect.DeepEqual(old.Status, now.Status)
}

func (s *source) ingressClass() ingress.Options {
	return ingress.Options{Class: s.options.IngressClass, Controller: s.options.Controller}
}

// passedOver returns a note for each Ingress and Service that is not ours.
func (c *cluster) passedOver() []lb.Note {
	objects := ingress.Objects{Ingresses: c.ingresses.All(), Classes: c.classes.All(), Services: c.services.All()}
	return ingress.PassedOver(objects, c.ingressClass())
}

// manager is the name under which the source writes.
func (s *source) manager() string { return fmt.Sprintf("lbctl/%.100s", s.options.IngressClass) }
