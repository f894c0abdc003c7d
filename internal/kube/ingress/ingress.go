// Package ingress turns Ingresses and annotated Services into lbctl's services. It does no I/O.
package ingress

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/kube/gateway"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// Objects are what a cluster has. None is changed.
type Objects struct {
	Ingresses []*networkingv1.Ingress
	Classes   []*networkingv1.IngressClass
	// Services need only have those with an annotation of ours.
	Services []*corev1.Service
	// Service and Secret take a "namespace/name", and return nil if there is none.
	Service func(key string) *corev1.Service
	Secret  func(key string) *corev1.Secret
	// Partial says that a Service or Secret that is not here may exist all the same.
	Partial bool
}

// Options say which Ingresses to serve, and how.
type Options struct {
	// Class is ours by name, and so is any that names Controller.
	Class, Controller string
	// Listeners are the config's listeners.
	Listeners []lb.Listener
	// Annotations are an embedder's own.
	Annotations   map[string]func(ingress *networkingv1.Ingress, value string, route *lb.Route, service *lb.Service) error
	NginxDefaults bool
	// NginxConfig has keys of ingress-nginx's ConfigMap.
	NginxConfig map[string]string
	// ExternalNames lets a Service of that type lead out of the cluster.
	ExternalNames bool
	// Operator has what belongs to no Ingress. Of the plans that are in force together, just one must have it.
	Operator Operator
	Tying    Tying
	// Dated gives routes their ages, for when others compete for their listeners.
	Dated bool
	// HostClaims are what Gateways and their routes want of each host.
	HostClaims []gateway.HostClaim
	// Ties has the namespaces that hosts were last known to belong to.
	Ties map[string]string
}

// Plan is what the objects ask for.
type Plan struct {
	// Snapshot has no pods.
	lb.Snapshot
	// Targets says where each service gets them.
	Targets map[string][]Target
	// Results says what became of our Ingresses, oldest first.
	Results []*Result
	// Refusals has the claims that cannot be granted, and Ties the namespace of each host that is named now.
	Refusals map[gateway.HostClaim]error
	Ties     map[string]string
	// Shared has the hosts that several namespaces want, with those. The first is the one that has it.
	Shared map[string][]string
	Reach  Reach
}

// Reach says how other objects could bear on a plan, or it on them, other than by a Service or the name of a row.
type Reach struct {
	// Hosts has those that its objects want. A wildcard, or "" for any, bears on all that it covers.
	Hosts []string
	// Names has those that matter only to an object that wants the very same, or a wider one.
	Names []string
	// Verifying has the namespaces of all whose certificates it makes use.
	Verifying []string
}

// Target is one port of a Service.
type Target struct {
	// Key is the Service's "namespace/name", and Port is the port's name.
	Key, Port string
	Weight    int
	Backup    bool
}

// Result is what became of one Ingress.
type Result struct {
	*networkingv1.Ingress
	Findings []finding.Finding
	// Services has the services that the Ingress leads to.
	Services []string
}

// Planner remembers, from one plan to the next, the annotations that were good. The zero value is ready.
type Planner struct {
	memory roster.Memory
	parsed map[string]parsedSecret
}

// Learn adds what another Planner remembers. The two must not be in use meanwhile, nor any fork of p.
func (p *Planner) Learn(other *Planner) {
	p.memory.Learn(&other.memory)
	if p.parsed == nil {
		p.parsed = map[string]parsedSecret{}
	}
	maps.Copy(p.parsed, other.parsed)
}

// Fork returns a Planner that begins with what p remembers. After its first plan it remembers only what that has used.
func (p *Planner) Fork() *Planner {
	fork := &Planner{parsed: p.parsed}
	fork.memory.Follow(&p.memory)
	return fork
}

// A draft is a plan in the making. It takes the objects oldest first, so that a newcomer can take nothing from them.
type draft struct {
	Objects
	Options
	*roster.Roster
	targets map[string][]Target

	entries []*entry
	reach   Reach
	// sites are by host, and under has them by each domain that they lie in.
	sites  map[string]*site
	under  map[string][]*site
	guests map[tenure]set.Set[string]
	shared map[string][]string
	// aliases has the other names of each namespace's hosts, by "NAMESPACE/HOST".
	aliases map[string][]string
	// claims has the claims on each host and path, and placed the routes that they led to.
	claims map[string][]claim
	placed []placed
	// homes has the plain service for each port, as the first to use it made it.
	homes map[homeKey]lb.Service
	// certified says which object has each host's certificate.
	certified map[string]metav1.Object
	refusals  map[gateway.HostClaim]error
	// gatewayRoots holds the hosts of which a Gateway takes every path.
	gatewayRoots set.Set[string]
	// parsed caches, by UID and version, what Secrets were found to hold.
	parsed, lastParsed map[string]parsedSecret
}

func keyOf(o metav1.Object) string { return o.GetNamespace() + "/" + o.GetName() }

// Plan makes a plan from some objects. It is for one goroutine at a time.
func (p *Planner) Plan(objects Objects, options Options) Plan {
	d := &draft{
		Objects:    objects,
		Options:    options,
		targets:    map[string][]Target{},
		sites:      map[string]*site{},
		under:      map[string][]*site{},
		guests:     map[tenure]set.Set[string]{},
		shared:     map[string][]string{},
		claims:     map[string][]claim{},
		homes:      map[homeKey]lb.Service{},
		certified:  map[string]metav1.Object{},
		refusals:   map[gateway.HostClaim]error{},
		parsed:     map[string]parsedSecret{},
		lastParsed: p.parsed,
	}
	p.memory.Fill(d.fill)
	p.parsed = d.parsed
	TrustReadiness(d.Roster)

	plan := Plan{Snapshot: d.Snapshot, Targets: d.targets, Refusals: d.refusals, Ties: map[string]string{}, Shared: d.shared}
	plan.Reach = d.reach
	for host, s := range d.sites {
		if s.named && host != "" && len(s.lenders) == 0 { // a record would outlast the consent
			plan.Ties[host] = s.namespace
		}
	}
	for _, e := range d.entries {
		plan.Results = append(plan.Results, &e.Result)
	}
	return plan
}

func (d *draft) fill(r *roster.Roster) {
	d.Roster = r
	var objects []metav1.Object
	for _, ingress := range d.Ingresses {
		if !d.Serves(ingress, d.Classes) {
			continue
		}
		objects = append(objects, ingress)
		for _, rule := range ingress.Spec.Rules {
			d.invite(rule.Host, ingress, "")
		}
		if ingress.Spec.DefaultBackend != nil {
			d.reachFor("")
		}
	}
	d.findAliases(objects)
	annotated := map[*corev1.Service]labels.Set{}
	byKey := func(a, b *corev1.Service) int { return cmp.Compare(keyOf(a), keyOf(b)) } // for the order of the notes
	for _, s := range slices.SortedFunc(slices.Values(d.Services), byKey) {
		if set, optsIn := d.readService(s); optsIn {
			objects = append(objects, s)
			annotated[s] = set
			for _, route := range set.Service.Routes {
				d.invite(route.Host, s, "")
			}
		}
	}
	claims := map[metav1.Object][]gateway.HostClaim{}
	for _, c := range d.HostClaims {
		if claims[c.Object] == nil {
			objects = append(objects, c.Object)
		}
		claims[c.Object] = append(claims[c.Object], c)
		if namesHost(c) {
			d.invite(c.Host, c.Object, d.tenantOf(c).via)
		} else {
			d.reach.Names = append(d.reach.Names, c.Host)
		}
	}
	d.restoreTies()
	slices.SortStableFunc(objects, func(a, b metav1.Object) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(keyOf(a), keyOf(b)))
	})

	// All are read before any is placed, since what a path means can depend on the others of its host.
	var steps []func()
	for _, o := range objects {
		switch o := o.(type) {
		case *networkingv1.Ingress:
			e := d.readIngress(o)
			steps = append(steps, func() { d.addIngress(e) })
		case *corev1.Service:
			set := d.surveyService(o, annotated[o])
			steps = append(steps, func() { d.addService(o, set) })
		}
		for _, c := range claims[o] {
			d.surveyClaim(c)
			steps = append(steps, func() { d.judgeClaim(c) })
		}
	}
	for _, step := range steps {
		step()
	}
	d.addExtraRoutes()
	d.addDefaultBackends()
	d.addVerifyingListeners()
	d.addDefaultCertificate()
	d.addTCPServices()
}

// TrustReadiness turns HAProxy's check off for services that ask for none of their own.
// The kubelet has checked already, and a second opinion would only delay each new pod.
func TrustReadiness(r *roster.Roster) {
	for i, s := range r.Services {
		nameOnly := reflect.DeepEqual(s, lb.Service{Name: s.Name})
		if s.Health == (lb.Health{}) && !nameOnly {
			r.Services[i].Health.Type = lb.HealthNone
		}
	}
}
