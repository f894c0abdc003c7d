package dns01

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/wake"
)

const (
	queryLimit = 3 * time.Second
	// waitLimit is how long a record may take to reach every server, and waitPoll how often each is asked.
	waitLimit = 3 * time.Minute
	waitPoll  = time.Second
	// unreachedWait is how long a record is given if no server can be asked, as where port 53 is closed to all but a resolver.
	unreachedWait = time.Minute
	maxAliases    = 10
)

// Locate returns the record for a host's value: at _acme-challenge, or where a CNAME there leads.
func (p Provider) Locate(ctx context.Context, host, value string) (Record, error) {
	r := Record{Name: "_acme-challenge." + dns.Fqdn(strings.TrimPrefix(host, "*.")), Value: value, Made: time.Now()}
	for range maxAliases {
		reply, err := p.resolve(ctx, r.Name, dns.TypeCNAME)
		if err != nil {
			return r, err
		}
		aliases := answers[*dns.CNAME](reply, r.Name)
		if len(aliases) == 0 {
			r.Zone, err = p.zoneOf(ctx, r.Name)
			return r, err
		}
		r.Name = dns.CanonicalName(aliases[0].Target)
	}
	return r, fmt.Errorf("the CNAME at _acme-challenge of %s leads in a circle", host)
}

// zoneOf returns the nearest name with an SOA record. Where the servers know of none, that is the last two labels.
func (p Provider) zoneOf(ctx context.Context, name string) (zone string, err error) {
	labels := dns.Split(name)
	for _, start := range labels[:max(len(labels)-1, 0)] {
		zone = name[start:]
		reply, err := p.resolve(ctx, zone, dns.TypeSOA)
		if err != nil || len(answers[*dns.SOA](reply, zone)) > 0 {
			return zone, err
		}
	}
	return zone, nil
}

// Await returns once each server that can be reached has a record. The authority may ask any of them.
func (p Provider) Await(ctx context.Context, r Record) error {
	waiting, err := p.serversOf(ctx, r.Zone)
	if err != nil {
		return err
	}
	began, isSeen := time.Now(), false
	for {
		var lacking []string
		isOurs := func(t *dns.TXT) bool { return slices.Contains(t.Txt, r.Value) }
		for _, name := range slices.Sorted(maps.Keys(waiting)) {
			switch reply, err := ask(ctx, waiting[name], r.Name, dns.TypeTXT); {
			case err != nil:
			case slices.ContainsFunc(answers[*dns.TXT](reply, r.Name), isOurs):
				isSeen = true
				delete(waiting, name)
			default:
				lacking = append(lacking, name)
			}
		}
		switch waited := time.Since(began); {
		case len(lacking) == 0 && (isSeen || waited > unreachedWait):
			return nil
		case waited > waitLimit:
			return fmt.Errorf("%s has added %s, but after %s it is not on %s",
				p.Provider, r.Name, waitLimit, strings.Join(lacking, ", "))
		case !wake.Pause(ctx, waitPoll):
			return context.Cause(ctx)
		}
	}
}

// serversOf returns the addresses of each server to wait on, by its name.
func (p Provider) serversOf(ctx context.Context, zone string) (map[string][]string, error) {
	servers := map[string][]string{}
	for _, resolver := range p.configured() {
		servers[resolver] = []string{resolver}
	}
	if len(servers) > 0 {
		return servers, nil
	}
	reply, err := p.resolve(ctx, zone, dns.TypeNS)
	if err != nil {
		return nil, err
	}
	for _, ns := range answers[*dns.NS](reply, zone) {
		servers[ns.Ns] = []string{net.JoinHostPort(ns.Ns, "53")}
	}
	return servers, nil
}

func (p Provider) configured() (servers []string) {
	for _, text := range p.Resolvers {
		server, _ := address.Nameserver(text)
		servers = append(servers, server)
	}
	return servers
}

// resolve asks the configured servers, or else the system's.
func (p Provider) resolve(ctx context.Context, name string, kind uint16) (*dns.Msg, error) {
	servers := p.configured()
	if len(servers) == 0 {
		system, err := dns.ClientConfigFromFile("/etc/resolv.conf")
		if err != nil {
			return nil, fmt.Errorf("%w: set acme.dns.resolvers", err)
		}
		for _, server := range system.Servers {
			servers = append(servers, net.JoinHostPort(server, system.Port))
		}
	}
	reply, err := ask(ctx, servers, name, kind)
	if err != nil {
		return nil, fmt.Errorf("look up %s: %w", name, err)
	}
	return reply, nil
}

// ask returns the first reply that says what there is. If each server that replies declines to, it returns an empty one.
func ask(ctx context.Context, servers []string, name string, kind uint16) (declined *dns.Msg, err error) {
	err = errors.New("there is no DNS server to ask")
	question := new(dns.Msg).SetQuestion(name, kind).SetEdns0(dns.DefaultMsgSize, false)
	for _, server := range servers {
		var reply *dns.Msg
		reply, _, err = (&dns.Client{Timeout: queryLimit}).ExchangeContext(ctx, question, server)
		if err == nil && reply.Truncated {
			reply, _, err = (&dns.Client{Timeout: queryLimit, Net: "tcp"}).ExchangeContext(ctx, question, server)
		}
		switch {
		case err != nil:
		case reply.Rcode == dns.RcodeSuccess || reply.Rcode == dns.RcodeNameError:
			return reply, nil
		default:
			declined = new(dns.Msg)
		}
	}
	if declined != nil {
		return declined, nil
	}
	return nil, err
}

// answers returns a reply's records of one type and name.
func answers[T dns.RR](reply *dns.Msg, name string) (records []T) {
	for _, rr := range reply.Answer {
		if record, ok := rr.(T); ok && strings.EqualFold(rr.Header().Name, name) {
			records = append(records, record)
		}
	}
	return records
}
