package dns

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/lb"
)

// A resolver asks servers directly, since the standard library's hides the TTLs.
type resolver struct {
	servers []string
	search  *dns.ClientConfig
}

func newResolver(servers []string) (resolver, error) {
	r := resolver{search: &dns.ClientConfig{}}
	if len(servers) == 0 {
		var err error
		if r.search, err = dns.ClientConfigFromFile("/etc/resolv.conf"); err != nil {
			return r, err
		}
		servers = r.search.Servers
	}
	for _, server := range servers {
		if _, _, err := net.SplitHostPort(server); err != nil {
			server = net.JoinHostPort(server, "53")
		}
		r.servers = append(r.servers, server)
	}
	return r, nil
}

var errNoSuchName = errors.New("there is no such name")

// A lookup gathers the answers for one record, and the least of their TTLs.
type lookup struct {
	resolver
	ttl uint32
}

func (r resolver) endpoints(ctx context.Context, record Record) (endpoints []lb.Endpoint, ttl time.Duration, err error) {
	l := &lookup{resolver: r, ttl: math.MaxUint32}
	if record.Type == SRV || record.Type == "" && record.Port == 0 {
		endpoints, err = l.services(ctx, record.Name)
	} else {
		var ips []netip.Addr
		ips, err = l.addresses(ctx, record.Name, record.Type)
		for _, ip := range ips {
			endpoints = append(endpoints, endpointAt(ip, record.Port))
		}
	}
	if l.ttl == math.MaxUint32 { // an empty answer that says nothing of how long it holds
		l.ttl = 5
	}
	return endpoints, time.Duration(l.ttl) * time.Second, err
}

// endpointAt takes the address for the id, since DNS tells nothing else of an endpoint.
func endpointAt(ip netip.Addr, port int) lb.Endpoint {
	name := strings.ReplaceAll(ip.StringExpanded(), ":", "-")
	return lb.Endpoint{ID: name + ":" + strconv.Itoa(port), Address: net.JoinHostPort(ip.String(), strconv.Itoa(port))}
}

func (l *lookup) addresses(ctx context.Context, name string, only Type) (ips []netip.Addr, err error) {
	for kind, code := range map[Type]uint16{A: dns.TypeA, AAAA: dns.TypeAAAA} {
		if only != "" && only != kind {
			continue
		}
		reply, err := l.query(ctx, name, code)
		if err != nil {
			return nil, err
		}
		ips = append(ips, l.ipsAmong(reply.Answer, "")...)
	}
	return ips, nil
}

// ipsAmong returns the addresses in records: those of a name, if one is given.
func (l *lookup) ipsAmong(records []dns.RR, name string) (ips []netip.Addr) {
	for _, record := range records {
		var ip net.IP
		switch record := record.(type) {
		case *dns.A:
			ip = record.A
		case *dns.AAAA:
			ip = record.AAAA
		}
		addr, ok := netip.AddrFromSlice(ip)
		if ok && (name == "" || strings.EqualFold(record.Header().Name, name)) {
			ips = append(ips, addr.Unmap())
			l.ttl = min(l.ttl, record.Header().Ttl)
		}
	}
	return ips
}

func (l *lookup) services(ctx context.Context, name string) (endpoints []lb.Endpoint, err error) {
	reply, err := l.query(ctx, name, dns.TypeSRV)
	if err != nil {
		return nil, err
	}
	var records []*dns.SRV
	first := uint16(math.MaxUint16)
	heaviest := 0
	for _, record := range reply.Answer {
		if srv, ok := record.(*dns.SRV); ok && srv.Target != "." {
			records = append(records, srv)
			first = min(first, srv.Priority)
			heaviest = max(heaviest, int(srv.Weight))
		}
	}

	for _, srv := range records {
		ips := l.ipsAmong(reply.Extra, srv.Target)
		if len(ips) == 0 {
			ips, err = l.addresses(ctx, srv.Target, "")
			if err != nil && !errors.Is(err, errNoSuchName) {
				return nil, fmt.Errorf("its target %s: %w", srv.Target, err)
			}
		}
		if slices.ContainsFunc(ips, netip.Addr.Is4) { // one process must not get two shares
			ips = slices.DeleteFunc(ips, netip.Addr.Is6)
		}
		for _, ip := range ips {
			e := endpointAt(ip, int(srv.Port))
			e.Node = strings.ToLower(strings.TrimSuffix(srv.Target, "."))
			e.Backup = srv.Priority > first
			if heaviest > 0 {
				e.Weight = roster.Scale(int(srv.Weight), heaviest)
			}
			endpoints = append(endpoints, e)
		}
	}
	if len(records) > 0 && len(endpoints) == 0 {
		return nil, errors.New("none of its targets has an address")
	}
	return endpoints, nil
}

// query goes down the search list for as long as there is no such name.
func (l *lookup) query(ctx context.Context, name string, code uint16) (*dns.Msg, error) {
	for _, candidate := range l.search.NameList(name) {
		question := new(dns.Msg).SetQuestion(candidate, code).SetEdns0(1232, false)
		reply, err := l.exchange(ctx, question)
		if err != nil {
			return nil, err
		}
		if reply.Rcode == dns.RcodeSuccess {
			for _, record := range reply.Answer {
				l.ttl = min(l.ttl, record.Header().Ttl)
			}
			return reply, nil
		}
	}
	return nil, errNoSuchName
}

// exchange returns the first server's reply that says whether the name exists.
func (r resolver) exchange(ctx context.Context, question *dns.Msg) (reply *dns.Msg, err error) {
	err = errors.New("there is no server to ask")
	for _, server := range r.servers {
		reply, _, err = new(dns.Client).ExchangeContext(ctx, question, server)
		if reply != nil && reply.Truncated {
			reply, _, err = (&dns.Client{Net: "tcp"}).ExchangeContext(ctx, question, server)
		}
		if err == nil && reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError {
			err = fmt.Errorf("%s answered %s", server, dns.RcodeToString[reply.Rcode])
		}
		if err == nil {
			break
		}
	}
	return reply, err
}
