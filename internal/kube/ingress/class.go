package ingress

import (
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/lb"
)

// ClassOf returns the name of an Ingress's class, or "".
func ClassOf(ingress *networkingv1.Ingress) string {
	return ptr.Deref(ingress.Spec.IngressClassName, ingress.Annotations["kubernetes.io/ingress.class"])
}

// Serves reports whether an Ingress is ours, in a cluster with some classes.
func (o Options) Serves(ingress *networkingv1.Ingress, classes []*networkingv1.IngressClass) bool {
	class := ClassOf(ingress)
	return class == o.Class || slices.ContainsFunc(classes, func(c *networkingv1.IngressClass) bool {
		isDefault := c.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
		return (c.Name == class || class == "" && isDefault) && (c.Spec.Controller == o.Controller || c.Name == o.Class)
	})
}

// PassedOver says why each object that is not ours leads to nothing. A plan has no such notes, and so does not depend on those.
func PassedOver(objects Objects, o Options) (notes []lb.Note) {
	for _, s := range objects.Services {
		if !labels.Any(s.Annotations) {
			const message = "it has no annotation lbctl.service, so only a route can lead to it"
			notes = append(notes, lb.Note{ID: "service " + keyOf(s), Message: message})
		}
	}
	for _, ingress := range objects.Ingresses {
		if !o.Serves(ingress, objects.Classes) {
			message := fmt.Sprintf("its class is %.80q, and ours is %q", ClassOf(ingress), o.Class)
			notes = append(notes, lb.Note{ID: "ingress " + keyOf(ingress), Message: message})
		}
	}
	return notes
}
