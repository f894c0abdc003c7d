package daemon

import (
	"net/netip"
	"reflect"
	"slices"

	"github.com/lbctl/lbctl/internal/daemon/dnsapi"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/source/consul"
	"github.com/lbctl/lbctl/source/dns"
	"github.com/lbctl/lbctl/source/docker"
	"github.com/lbctl/lbctl/source/file"
	"github.com/lbctl/lbctl/source/kubernetes"
)

// parts remembers what each source and the DNS provider were made from,
// so that reading the config again replaces only those that changed.
type parts struct {
	sources map[string]madeSource
	dnsFrom config.DNS
	dns     lb.DNSClient
}

type madeSource struct {
	from config.Source
	lb.Source
}

// configFor returns the file's config with its sources, and its DNS provider.
func (p *parts) configFor(f config.File) lb.Config {
	c := f.Config
	if !reflect.DeepEqual(p.dnsFrom, f.ACME.DNS) {
		p.dnsFrom, p.dns = f.ACME.DNS, dnsapi.New(f.ACME.DNS)
	}
	c.ACME.DNS.Client = p.dns

	if p.sources == nil {
		p.sources = map[string]madeSource{}
	}
	made := p.sources
	c.SourceOptions = map[string]lb.SourceOptions{}
	for _, s := range f.Platforms {
		if s.Type == config.SourceKubernetes && len(s.PublishAddress) == 0 {
			s.PublishAddress = boundAddresses(c.Listeners)
		}
		if !reflect.DeepEqual(made[s.Name].from, s) {
			made[s.Name] = madeSource{from: s, Source: newSource(s)}
		}
		c.Sources = append(c.Sources, made[s.Name].Source)
		c.SourceOptions[s.Name] = lb.SourceOptions{EmptyGrace: s.EmptyGrace, AllowSnippets: s.AllowSnippets}
	}
	return c
}

// boundAddresses returns the IP addresses that listeners are bound to, leaving out
// the wildcards, and those that only another listener leads to.
func boundAddresses(listeners []lb.Listener) (list []string) {
	for _, l := range listeners {
		bind, err := netip.ParseAddrPort(l.Bind)
		if err != nil || bind.Addr().IsUnspecified() || bind.Addr().IsLoopback() && l.AcceptProxy {
			continue
		}
		if ip := bind.Addr().String(); !slices.Contains(list, ip) {
			list = append(list, ip)
		}
	}
	return list
}

func newSource(s config.Source) lb.Source {
	switch s.Type {
	case config.SourceDocker:
		return docker.New(s.Name, docker.Options{
			Host:        s.Host,
			CAFile:      s.TLS.CAFile,
			CertFile:    s.TLS.CertFile,
			KeyFile:     s.TLS.KeyFile,
			Network:     s.Network,
			Projects:    s.Projects,
			Labels:      s.Labels,
			Published:   s.Published,
			HostAddress: s.HostAddress,
			Node:        s.Node,
			Resync:      s.Resync,
		})
	case config.SourceConsul:
		return consul.New(s.Name, consul.Options{
			Address:    s.Address,
			Token:      s.Token,
			TokenFile:  s.TokenFile,
			Datacenter: s.Datacenter,
			CAFile:     s.TLS.CAFile,
			CertFile:   s.TLS.CertFile,
			KeyFile:    s.TLS.KeyFile,
		})
	case config.SourceDNS:
		options := dns.Options{Servers: s.Servers, MinTTL: s.MinTTL, MaxTTL: s.MaxTTL}
		for _, r := range s.Records {
			options.Records = append(options.Records, dns.Record{
				Service: r.Service,
				Name:    r.Name,
				Type:    dns.Type(r.Type),
				Port:    r.Port,
			})
		}
		return dns.New(s.Name, options)
	case config.SourceKubernetes:
		pool, _ := spec.ParseRanges(s.GatewayAddresses)
		return kubernetes.New(s.Name, kubernetes.Options{
			Kubeconfig:       s.Kubeconfig,
			Context:          s.Context,
			Namespaces:       s.Namespaces,
			IngressClass:     s.IngressClass,
			PublishAddress:   s.PublishAddress,
			PublishService:   s.PublishService,
			PreferIPv6:       s.PreferIPv6,
			Controller:       s.Controller,
			GatewayAddresses: pool,
			NginxDefaults:    s.NginxDefaults,
			TieHosts:         s.TieHosts != nil && *s.TieHosts,
			UntieHosts:       s.TieHosts != nil && !*s.TieHosts,
			ReadinessGate:    s.ReadinessGate,
			LeaseNamespace:   s.LeaseNamespace,

			IngressStatus:      s.IngressStatus,
			Zone:               s.Zone,
			DefaultCertificate: s.DefaultCertificate,
			ExternalNames:      s.ExternalNames,
			NginxConfig:        s.NginxConfig,
			TCPServices:        s.TCPServices,
		})
	default:
		return file.New(s.Name, file.Options{Path: s.Path})
	}
}
