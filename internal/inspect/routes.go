package inspect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/describe"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb/spec"
)

// Routes returns the routes that are in force, by listener, and then in the order of matching.
func (q Inquiry) Routes() []spec.RouteStatus { return q.describeRoutes(q.WinningClaims()) }

// RoutesTo returns those that are a service's, or are split to it.
func (q Inquiry) RoutesTo(service string) []spec.RouteStatus {
	return q.describeRoutes(q.WinningClaimsFor(service))
}

func (q Inquiry) describeRoutes(winners []*store.Claim) []spec.RouteStatus {
	slices.SortStableFunc(winners, func(a, b *store.Claim) int {
		byMatch := route.Compare(compile.Match(a.Route), compile.Match(b.Route))
		return cmp.Or(cmp.Compare(a.Listener, b.Listener), byMatch, cmp.Compare(a.Age(), b.Age()))
	})

	served := q.servedByListener()
	compiler := route.NewCompiler(q.Routing())
	list := make([]spec.RouteStatus, len(winners))
	for i, claim := range winners {
		list[i] = q.routeStatus(claim, served[claim.Listener])
		list[i].InForce = q.rulesInForce(compiler, claim)
		for _, rule := range list[i].InForce {
			list[i].Rules = append(list[i].Rules, rule.Key)
		}
		slices.Sort(list[i].Rules)
		list[i].Rules = slices.Compact(list[i].Rules)
	}
	return list
}

// servedByListener returns, for each that ends TLS, the function that gives a host's certificate.
func (q Inquiry) servedByListener() map[string]func(host string) certs.Offer {
	pool, refused := q.CertificatePool(), q.refusedCertificates()
	served := map[string]func(string) certs.Offer{}
	for _, l := range q.Listeners() {
		if compile.EndsTLS(l.Protocol) {
			served[l.Name] = pool.Served(l.Name, refused)
		}
	}
	return served
}

// routeStatus takes the function for the claim's listener, or nil if that ends no TLS.
func (q Inquiry) routeStatus(c *store.Claim, served func(host string) certs.Offer) spec.RouteStatus {
	d := q.Definition(c.Service)
	status := spec.RouteStatus{
		Listener: c.Listener,
		Match:    secret.Redact(compile.Match(c.Route).String()),
		Service:  c.Service,
		Owner:    d.Owner,
		Split:    slices.Clone(c.Route.Split),
		Sent:     q.sent(c.Route.Split),
	}
	if served != nil {
		status.Certificate = cmp.Or(served(serverName(c)).Name, "a placeholder")
	}
	return status
}

// serverName returns a claim's host as a certificate would have it.
func serverName(c *store.Claim) string {
	return strings.Replace(compile.Match(c.Route).Host, "**.", "*.", 1)
}

// sent returns nil if each side of a split gets its own share, or none gets any.
func (q Inquiry) sent(split []spec.Share) []spec.Share {
	isAble := func(s spec.Share) bool { return s.Weight > 0 && q.canServe(s.Service) }
	first := slices.IndexFunc(split, isAble)
	sent := slices.Clone(split)
	for i, share := range split {
		if first < 0 || isAble(share) {
			continue
		}
		sent[i].Weight = 0
		if q.Override(share.Service).Maintenance == nil { // such a side is left out of the roll of the die
			taker := slices.IndexFunc(split[i:], isAble) + i
			if taker < i {
				taker = first
			}
			sent[taker].Weight += share.Weight
		}
	}
	if slices.Equal(sent, split) {
		return nil
	}
	return sent
}

// A Use is the hosts of routes whose clients get a certificate. Unfit has those that it is not for.
type Use struct{ Fit, Unfit []string }

// CertificateUses returns the use of each certificate that any route's clients get, by "OWNER/NAME".
func (q Inquiry) CertificateUses() map[string]Use {
	served, uses := q.servedByListener(), map[string]Use{}
	for _, c := range q.WinningClaims() {
		host := serverName(c)
		if served[c.Listener] == nil || host == "" {
			continue
		}
		offer := served[c.Listener](host)
		use := uses[offer.Owner+"/"+offer.Name]
		if offer.Covers(host) {
			use.Fit = append(use.Fit, host)
		} else {
			use.Unfit = append(use.Unfit, host)
		}
		uses[offer.Owner+"/"+offer.Name] = use
	}
	return uses
}

// listenerRules are the keys of a listener that act on the requests of its routes.
var listenerRules = []string{
	"client_ca", "client_ca_file", "client_optional", "redirect_https", "hsts", "server_header", "error_pages",
}

func (q Inquiry) rulesInForce(compiler route.Compiler, c *store.Claim) (list []spec.RuleStatus) {
	add := func(from string, fields ...describe.Field) {
		for _, f := range fields {
			if rule := (spec.RuleStatus{Key: f.Key, Value: f.Value, From: secret.Redact(from)}); !slices.Contains(list, rule) {
				list = append(list, rule)
			}
		}
	}
	isNoRule := func(f describe.Field) bool { return !slices.Contains(listenerRules, f.Key) }
	add("listener "+c.Listener, slices.DeleteFunc(describe.Fields(q.listenerNamed(c.Listener)), isNoRule)...)
	if m := q.Override(c.Service).Maintenance; m != nil {
		add("service "+c.Service, describe.Field{Key: "maintenance", Value: m.String()})
	}
	holder, _ := q.Routing().Holder(c.ID)
	for _, layer := range compiler.Layers(holder) {
		add(layer.From, describe.Fields(layer.Rules)...)
	}
	if limit := c.Route.Timeouts.Response; limit > 0 {
		add("route", describe.Field{Key: "timeouts.response", Value: limit.String()})
	}
	return list
}
