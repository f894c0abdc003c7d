package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgo "k8s.io/client-go/kubernetes/scheme"

	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/kubernetes"
)

// A Site sends a host's requests to a Service in its namespace.
type Site struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Host    string `json:"host"`
		Service string `json:"service"`
		// Port is the name or the number of the Service's. Default: its only one.
		Port string `json:"port,omitempty"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status"`
}

// SiteList is what the API server lists.
type SiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Site `json:"items"`
}

func (s *Site) id() string { return s.Namespace + "." + s.Name }

// desired gives the route an ID, by which lbctl names its problems,
// and an age, so that all replicas give a host to the same Site.
func (s *Site) desired() kubernetes.Desired {
	route := lb.Route{ID: s.id(), Created: s.CreationTimestamp.Time, Host: s.Spec.Host}
	service := lb.Service{Name: s.id(), Routes: []lb.Route{route}}
	backend := kubernetes.Backend{Service: service, Namespace: s.Namespace, Name: s.Spec.Service, Port: s.Spec.Port}
	return kubernetes.Desired{Backends: []kubernetes.Backend{backend}}
}

// readiness returns its Ready condition.
func (s *Site) readiness(problems []lb.Problem) metav1.Condition {
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Programmed", ObservedGeneration: s.Generation}
	if i := slices.IndexFunc(problems, func(p lb.Problem) bool { return p.Route == s.id() }); i >= 0 {
		ready.Status = metav1.ConditionFalse
		ready.Reason = string(problems[i].Reason)
		ready.Message = problems[i].Message
	}
	return ready
}

// In a real controller, controller-gen writes the rest of this file.

func newScheme() *runtime.Scheme {
	version := schema.GroupVersion{Group: "example.com", Version: "v1"}
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(version, &Site{}, &SiteList{})
	metav1.AddToGroupVersion(scheme, version)
	utilruntime.Must(clientgo.AddToScheme(scheme))
	return scheme
}

func (s *Site) clone() *Site {
	out := *s
	s.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(s.Status.Conditions)
	return &out
}

// DeepCopyObject implements [runtime.Object].
func (s *Site) DeepCopyObject() runtime.Object { return s.clone() }

// DeepCopyObject implements [runtime.Object].
func (l *SiteList) DeepCopyObject() runtime.Object {
	out := &SiteList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, site := range l.Items {
		out.Items = append(out.Items, *site.clone())
	}
	return out
}
