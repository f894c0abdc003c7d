package doctor

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/acme"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

const (
	// maxZones bounds the zones that are tried, and maxHosts the hosts whose zones are looked up.
	maxZones, maxHosts = 5, 50
	dnsLimit           = time.Minute
)

// dnsProvider tries the credentials of acme.dns on each zone, by a record that it adds and deletes.
func (f *findings) dnsProvider(ctx context.Context, p Patient) {
	const check = "acme.dns"
	provider := lb.StoreOf(p.Controller).ForACME().DNS()
	hosts := p.Status.ACME[:min(len(p.Status.ACME), maxHosts)]
	switch {
	case provider.Client == nil:
		return
	case len(hosts) == 0:
		f.add(check, Warning, `give an https listener "acme: true", and a route a host`, "no host needs it, so it was not tried")
		return
	case provider.HoldsOneValue() && slices.ContainsFunc(hosts, func(h lb.ACMEStatus) bool { return h.Ordering }):
		f.add(check, Warning, "wait, and ask again", "it was not tried, since that would spoil an order")
		return
	}

	ctx, cancel := context.WithTimeout(ctx, dnsLimit)
	defer cancel()
	var zones set.Set[string]
	for _, h := range hosts {
		record, err := provider.Locate(ctx, h.Host, "lbctl-doctor-"+rand.Text())
		if err != nil {
			f.add(check, Fault, "let lbctl reach a DNS server, or name one in acme.dns.resolvers", "%v", err)
			return
		}
		if len(zones) == maxZones || !zones.Add(record.Zone) {
			continue
		}
		if err = provider.Add(ctx, record); err == nil {
			err = provider.Remove(context.WithoutCancel(ctx), record)
		}
		switch {
		case err == nil:
			f.add(check, OK, "", "%s can add and delete a record in %s", provider.Provider, record.Zone)
		case !acme.IsWildcard(h.Host) && h.Error == "" && !h.Expires.IsZero():
			f.add(check, Warning, "if the zone is yours, check the credentials", "%v; %s must be proved by HTTP", err, h.Host)
		default:
			f.add(check, Fault, "check the credentials, and that they may edit that zone", "%v", err)
		}
	}
}
