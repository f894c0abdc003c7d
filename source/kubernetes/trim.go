package kubernetes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The caches keep only the fields that are read.

// trimObject drops what any kind can do without. kubectl's annotation is a copy of the whole object.
func trimObject(o metav1.Object) {
	o.SetManagedFields(nil)
	delete(o.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
}

// trimIngress drops the managed fields, but for those that say that its status is from us.
// All else stays, since an embedder's AnnotationFunc may read it.
func (c *cluster) trimIngress(i *networkingv1.Ingress) {
	isAnothers := func(e metav1.ManagedFieldsEntry) bool { return e.Manager != c.manager() }
	ours := slices.Clone(slices.DeleteFunc(i.ManagedFields, isAnothers))
	trimObject(i)
	i.ManagedFields = ours
}

func trimService(s *corev1.Service) {
	trimObject(s)
	s.Labels, s.OwnerReferences, s.Finalizers = nil, nil, nil
	s.Spec = corev1.ServiceSpec{
		Type: s.Spec.Type, Ports: s.Spec.Ports, ExternalIPs: s.Spec.ExternalIPs, ExternalName: s.Spec.ExternalName,
	}
	s.Status.Conditions = nil
}

func trimSlice(s *discoveryv1.EndpointSlice) {
	s.ObjectMeta = metav1.ObjectMeta{
		Namespace:       s.Namespace,
		Name:            s.Name,
		ResourceVersion: s.ResourceVersion,
		Labels:          map[string]string{discoveryv1.LabelServiceName: s.Labels[discoveryv1.LabelServiceName]},
	}
	for i, e := range s.Endpoints {
		s.Endpoints[i] = discoveryv1.Endpoint{Addresses: e.Addresses, Conditions: e.Conditions, NodeName: e.NodeName}
		s.Endpoints[i].Zone, s.Endpoints[i].Hints = e.Zone, e.Hints
		if pod := e.TargetRef; pod != nil {
			s.Endpoints[i].TargetRef = &corev1.ObjectReference{Name: pod.Name, UID: pod.UID}
		}
	}
}
