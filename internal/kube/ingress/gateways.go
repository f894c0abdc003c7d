package ingress

import (
	"cmp"
	"fmt"

	"github.com/lbctl/lbctl/internal/kube/gateway"
)

// This file weighs what Gateways want of the hosts on the config's listeners.

// namesHost is false for a Gateway's own claims: its hosts are its routes' namespaces'.
func namesHost(c gateway.HostClaim) bool {
	return c.Kind != gateway.ItsCertificate && c.Kind != gateway.Leftovers
}

// surveyClaim has a claim take its turn among the objects that name hosts.
func (d *draft) surveyClaim(c gateway.HostClaim) {
	if !namesHost(c) {
		return
	}
	if c.Kind == gateway.AllConnections {
		if rivals := d.overlapping(c.Host, c.Object.GetNamespace()); len(rivals) > 0 {
			d.refusals[c] = rivals[0].belongs()
			return
		}
	}
	if _, err := d.siteFor(c.Host, d.tenantOf(c)); err != nil {
		d.refusals[c] = err
	}
}

// judgeClaim comes when all that is said of each host is known.
func (d *draft) judgeClaim(c gateway.HostClaim) {
	if err := cmp.Or(d.refusals[c], d.refusalOf(c)); err != nil {
		d.refusals[c] = err
	} else if c.Kind == gateway.AllPaths || c.Kind == gateway.Leftovers {
		d.gatewayRoots.Add(c.Host)
	}
}

func (d *draft) refusalOf(c gateway.HostClaim) error {
	namespace := c.Object.GetNamespace()
	s := cmp.Or(d.sites[c.Host], &site{})
	rival := d.rivalFor(c.Host, d.tenantOf(c))
	switch {
	case c.Host == "":
		return nil
	case c.Kind == gateway.Leftovers && s.hasIngress() && s.namespace != namespace:
		return s.belongs()
	case c.Kind == gateway.ItsCertificate && rival.hasIngress() && covers(rival.host, c.Host):
		return rival.withheld()
	case c.Kind == gateway.ItsCertificate:
		return d.certify(c.Host, c.Object)
	case s.closer != nil || s.certAsker != nil:
		return fmt.Errorf("an Ingress restricts the whole host %s", s.host)
	default:
		return nil
	}
}

// hasIngress is false for nil.
func (s *site) hasIngress() bool { return s != nil && len(s.paths) > 0 }
