// Package plan works out what a cluster's objects ask for. It joins the plans of
// the packages ingress and gateway, which compete for hosts. It does no I/O.
package plan

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/kube/gateway"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/lb"
)

// Input is a cluster's objects, and how to serve them. The planner fills in the options that join the two kinds.
type Input struct {
	Ingresses       ingress.Objects
	IngressOptions  ingress.Options
	Gateways        gateway.Objects
	GatewaySettings gateway.Settings
}

// Plan is a snapshot without its pods, and where each service gets them.
type Plan struct {
	lb.Snapshot
	Targets map[string][]ingress.Target
}

// Outcome is a plan, with what became of each object in it.
type Outcome struct {
	Plan
	Ingresses []*ingress.Result
	Gateways  *gateway.Plan
	// Ties has the namespace that each host belongs to.
	Ties map[string]string
}

// Planner remembers, from one plan to the next, the annotations that were good. The zero value is ready.
type Planner struct{ ingresses ingress.Planner }

// Plan is for one goroutine at a time.
func (p *Planner) Plan(in Input) Outcome {
	// What Gateways want of each host is weighed among the Ingresses. If any is refused, they are translated again without it.
	in.GatewaySettings.Annotated = annotated
	gateways := gateway.Translate(in.Gateways, in.GatewaySettings)
	in.IngressOptions.Dated = gateways.Borrows
	in.IngressOptions.HostClaims = gateways.HostClaims
	ingresses := p.ingresses.Plan(in.Ingresses, in.IngressOptions)
	if len(ingresses.Refusals) > 0 {
		in.GatewaySettings.Refusals = ingresses.Refusals
		gateways = gateway.Translate(in.Gateways, in.GatewaySettings)
	}

	both := Plan{Targets: ingresses.Targets}
	both.Listeners = slices.Concat(ingresses.Listeners, gateways.Listeners)
	both.Services = slices.Concat(ingresses.Services, gateways.Services)
	both.Certificates = slices.Concat(ingresses.Certificates, gateways.Certificates)
	both.Notes = slices.Concat(ingresses.Notes, gateways.Notes)
	for service, target := range gateways.Targets {
		both.Targets[service] = []ingress.Target{{Key: target.Key, Port: target.Port}}
	}
	return Outcome{Plan: both, Ingresses: ingresses.Results, Gateways: gateways, Ties: ingresses.Ties}
}

// annotated implements [gateway.Settings.Annotated].
func annotated(kind string, o metav1.Object) (lb.Service, error) {
	if !labels.Any(o.GetAnnotations()) {
		return lb.Service{}, nil
	}
	set, err := labels.Parse(o.GetAnnotations())
	if err = cmp.Or(err, set.Validate()); err != nil {
		return lb.Service{}, err
	}
	if kind != "Service" && !reflect.DeepEqual(set.Service, lb.Service{Rules: set.Service.Rules}) {
		return lb.Service{}, errors.New("a route takes only rules: the others belong on its Service")
	}
	set.Service.Routes = nil
	return set.Service, nil
}
