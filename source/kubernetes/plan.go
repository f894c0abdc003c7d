package kubernetes

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/lbctl/lbctl/internal/kube/gateway"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/lb"
)

// An outcome is that of planning, with the inputs that are not watched.
type outcome struct {
	plan.Outcome
	listeners []lb.Listener
	ports     map[int32]int32
}

// makePlan plans from the present objects. The plan also reports the errors of the last writes.
func (c *cluster) makePlan(writeErrors ...error) outcome {
	c.services.forget()
	c.secrets.forget()
	c.gateways.configMaps.forget()
	c.gateways.namespaces.forget()

	o := c.options
	listeners, ports := c.tracker.sink.ConfigListeners(), c.publishedPorts()
	ingressOptions := c.ingressClass()
	ingressOptions.Listeners = listeners
	ingressOptions.Annotations = o.Annotations
	ingressOptions.NginxDefaults = o.NginxDefaults
	ingressOptions.Tying = o.tying()
	in := plan.Input{
		Ingresses: ingress.Objects{
			Ingresses: c.ingresses.All(),
			Classes:   c.classes.All(),
			Services:  c.services.store.Under(annotated),
			Service:   c.services.get,
			Secret:    c.secrets.get,
		},
		IngressOptions: ingressOptions,
		Gateways:       c.gatewayObjects(),
		GatewaySettings: gateway.Settings{
			Controller: o.Controller,
			Pool:       o.GatewayAddresses,
			Published:  c.published(),
			Listeners:  listeners,
			Ports:      ports,
		},
	}
	isTied := o.tying() != ingress.Untied
	if isTied {
		in.IngressOptions.Ties = c.replicas.ties()
	}
	planned := c.planner.Plan(in)
	if isTied {
		c.replicas.wantTies(planned.Ties)
	}

	planned.Notes = append(planned.Notes, c.lacks...)
	if err := cmp.Or(writeErrors...); err != nil {
		planned.Notes = append(planned.Notes, fault("status", err))
	}
	return outcome{Outcome: planned, listeners: listeners, ports: ports}
}

// published returns the addresses at which clients reach lbctl.
func (c *cluster) published() []string {
	s := c.services.get(c.options.PublishService)
	if s == nil {
		return c.options.PublishAddress
	}
	names := slices.Clone(s.Spec.ExternalIPs)
	for _, point := range s.Status.LoadBalancer.Ingress {
		names = append(names, cmp.Or(point.IP, point.Hostname))
	}
	return names
}

// publishedPorts returns where each port of lbctl's own Service leads, or nil if it has none.
func (c *cluster) publishedPorts() map[int32]int32 {
	s := c.services.get(c.options.PublishService)
	if s == nil {
		return nil
	}
	ports := map[int32]int32{}
	for _, p := range s.Spec.Ports {
		local := p.TargetPort.IntVal
		for _, slice := range c.tracker.slices.Under(c.options.PublishService) { // for a port that is given by its name
			number, _ := strconv.ParseInt(portIn(slice, p.Name), 10, 32)
			local = cmp.Or(local, int32(number))
		}
		if p.Protocol == corev1.ProtocolTCP && local != 0 {
			ports[p.Port] = local
		}
	}
	return ports
}
