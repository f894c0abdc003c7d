package kubernetes

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/lbctl/lbctl/internal/kube/gateway"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/parts"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/lb"
)

// An outcome is that of planning, with the inputs that are not watched.
type outcome struct {
	plan.Update
	listeners []lb.Listener
	ports     map[int32]int32
}

// makePlan plans what depends on some objects. The step also reports the errors of the last writes.
func (c *cluster) makePlan(changed []parts.Key, writeErrors ...error) (outcome, step) {
	o := c.options
	listeners, ports := c.tracker.sink.ConfigListeners(), c.publishedPorts()
	in := plan.Input{
		Find:           c.find,
		Classes:        c.classes.All(),
		Ingresses:      c.ingresses.All,
		Gateways:       c.gateways.frame,
		IngressOptions: c.ingressClass(),
		GatewaySettings: gateway.Settings{
			Controller: o.Controller,
			Pool:       o.GatewayAddresses,
			Published:  c.published(),
			Listeners:  listeners,
			Ports:      ports,
		},
	}
	in.IngressOptions.Listeners = listeners
	in.IngressOptions.Annotations = o.Annotations
	in.IngressOptions.NginxDefaults = o.NginxDefaults
	in.IngressOptions.NginxConfig = o.NginxConfig
	in.IngressOptions.ExternalNames = o.ExternalNames
	in.IngressOptions.Operator = ingress.Operator{DefaultCertificate: o.DefaultCertificate, TCPServices: o.TCPServices}
	in.IngressOptions.Tying = o.tying()
	isTied := o.tying() != ingress.Untied
	if isTied {
		in.IngressOptions.Ties = c.replicas.ties()
	}
	update := c.planner.Plan(in, changed)
	if isTied && c.retie(update) {
		c.replicas.wantTies(maps.Clone(c.ties))
	}

	next := step{gone: append(plansOf(update.Gone), c.remarks)}
	c.remarks = &plan.Plan{Snapshot: lb.Snapshot{Notes: slices.Clone(c.lacks)}}
	if err := cmp.Or(writeErrors...); err != nil {
		c.remarks.Notes = append(c.remarks.Notes, fault("status", err))
	}
	next.made = append(plansOf(update.Made), c.remarks)
	return outcome{Update: update, listeners: listeners, ports: ports}, next
}

func plansOf(list []*plan.Part) (plans []*plan.Plan) {
	for _, p := range list {
		plans = append(plans, &p.Plan)
	}
	return plans
}

// retie takes the hosts of an update's parts, and reports whether that is news.
func (c *cluster) retie(u plan.Update) bool {
	gone, made := map[string]string{}, map[string]string{}
	for _, p := range u.Gone {
		maps.Copy(gone, p.Ties)
	}
	for _, p := range u.Made {
		maps.Copy(made, p.Ties)
	}
	if c.ties == nil {
		c.ties = made
		return true
	}
	for host := range gone {
		delete(c.ties, host)
	}
	maps.Copy(c.ties, made)
	return !maps.Equal(gone, made)
}

// published returns the addresses at which clients reach lbctl.
func (c *cluster) published() []string {
	s := c.services.Get(c.options.PublishService)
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
	s := c.services.Get(c.options.PublishService)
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
