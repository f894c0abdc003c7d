package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/lb/spec"
)

// Source is one entry of "sources". A key with a "for" tag belongs to the types that it lists.
type Source struct {
	Name          string        `json:"name"`
	Type          SourceType    `json:"type"`
	EmptyGrace    time.Duration `json:"empty_grace,omitempty"`
	AllowSnippets bool          `json:"allow_snippets,omitempty"`

	Path string `json:"path,omitempty" for:"file"`

	Host        string            `json:"host,omitempty" for:"docker"`
	Network     string            `json:"network,omitempty" for:"docker"`
	Projects    []string          `json:"projects,omitempty" for:"docker"`
	Labels      map[string]string `json:"labels,omitempty" for:"docker"`
	Published   bool              `json:"published,omitempty" for:"docker"`
	HostAddress string            `json:"host_address,omitempty" for:"docker"`
	Node        string            `json:"node,omitempty" for:"docker"`
	Resync      time.Duration     `json:"resync,omitempty" for:"docker"`
	TLS         ClientTLS         `json:"tls,omitzero" for:"docker consul"`

	Address    string `json:"address,omitempty" for:"consul"`
	Token      string `json:"token,omitempty" for:"consul"`
	TokenFile  string `json:"token_file,omitempty" for:"consul"`
	Datacenter string `json:"datacenter,omitempty" for:"consul"`

	Records []Record      `json:"records,omitempty" for:"dns"`
	Servers []string      `json:"servers,omitempty" for:"dns"`
	MinTTL  time.Duration `json:"min_ttl,omitempty" for:"dns"`
	MaxTTL  time.Duration `json:"max_ttl,omitempty" for:"dns"`

	Kubeconfig     string   `json:"kubeconfig,omitempty" for:"kubernetes"`
	Context        string   `json:"context,omitempty" for:"kubernetes"`
	Namespaces     []string `json:"namespaces,omitempty" for:"kubernetes"`
	IngressClass   string   `json:"ingress_class,omitempty" for:"kubernetes"`
	PublishAddress []string `json:"publish_address,omitempty" for:"kubernetes"`
	PublishService string   `json:"publish_service,omitempty" for:"kubernetes"`
	PreferIPv6     bool     `json:"prefer_ipv6,omitempty" for:"kubernetes"`

	Controller       string   `json:"controller,omitempty" for:"kubernetes"`
	GatewayAddresses []string `json:"gateway_addresses,omitempty" for:"kubernetes"`
	NginxDefaults    bool     `json:"nginx_defaults,omitempty" for:"kubernetes"`
	TieHosts         *bool    `json:"tie_hosts,omitempty" for:"kubernetes"`
	ReadinessGate    bool     `json:"readiness_gate,omitempty" for:"kubernetes"`
	LeaseNamespace   string   `json:"lease_namespace,omitempty" for:"kubernetes"`

	IngressStatus      *bool             `json:"ingress_status,omitempty" for:"kubernetes"`
	Zone               string            `json:"zone,omitempty" for:"kubernetes"`
	DefaultCertificate string            `json:"default_certificate,omitempty" for:"kubernetes"`
	ExternalNames      bool              `json:"external_names,omitempty" for:"kubernetes"`
	NginxConfig        map[string]string `json:"nginx_config,omitempty" for:"kubernetes"`
	TCPServices        map[string]string `json:"tcp_services,omitempty" for:"kubernetes"`
}

// SourceType is the platform that a source follows.
type SourceType string

// The types of source.
const (
	SourceFile       SourceType = "file"
	SourceDocker     SourceType = "docker"
	SourceConsul     SourceType = "consul"
	SourceDNS        SourceType = "dns"
	SourceKubernetes SourceType = "kubernetes"
)

// ClientTLS is how to reach a server over TLS.
type ClientTLS struct {
	CAFile   string `json:"ca_file,omitempty"`
	CertFile string `json:"cert_file,omitempty"`
	KeyFile  string `json:"key_file,omitempty"`
}

// Record is one name of a DNS source.
type Record struct {
	Service string     `json:"service"`
	Name    string     `json:"name"`
	Type    RecordType `json:"type,omitempty"`
	Port    int        `json:"port,omitempty"`
}

// RecordType is a, aaaa or srv.
type RecordType string

func (s *Source) resolvePaths(file string) {
	s.Path = resolvePath(file, s.Path)
	s.TokenFile = resolvePath(file, s.TokenFile)
	s.Kubeconfig = resolvePath(file, s.Kubeconfig)
	s.TLS.resolvePaths(file)
}

func (t *ClientTLS) resolvePaths(file string) {
	t.CAFile = resolvePath(file, t.CAFile)
	t.CertFile = resolvePath(file, t.CertFile)
	t.KeyFile = resolvePath(file, t.KeyFile)
}

func (c checker) sources(list []Source) {
	taken := []string{"config", "api"}
	for i, s := range list {
		c := c.at("sources[%d]", i)
		c.name("name", s.Name)
		c.require(!slices.Contains(taken, s.Name), "name", "%.300q is taken: each source needs a name of its own", s.Name)
		taken = append(taken, s.Name)
		known := slices.Contains([]SourceType{SourceFile, SourceDocker, SourceConsul, SourceDNS, SourceKubernetes}, s.Type)
		c.require(known, "type", "%.300q is not one of file, docker, consul, dns, kubernetes", s.Type)
		if known {
			c.source(s)
		}
	}
}

func (c checker) source(s Source) {
	c.keysFor(reflect.ValueOf(s), "a source of type", string(s.Type))
	c.tls(s.TLS)
	c.require(s.Type != SourceFile || s.Path != "", "path", "is required")
	if s.Host != "" {
		hasScheme := strings.HasPrefix(s.Host, "unix://") || strings.HasPrefix(s.Host, "tcp://")
		c.require(hasScheme, "host", "%.300q must begin with unix:// or tcp://", s.Host)
	}
	c.require(s.Token == "" || s.TokenFile == "", "token", "give it or token_file, and not both")
	for key, name := range map[string]string{"publish_service": s.PublishService, "default_certificate": s.DefaultCertificate} {
		c.require(name == "" || strings.Count(name, "/") == 1, key, "%.300q must be NAMESPACE/NAME", name)
	}
	_, err := spec.ParseRanges(s.GatewayAddresses)
	c.require(err == nil, "gateway_addresses", "%v", err)

	c.require(s.Type != SourceDNS || len(s.Records) > 0, "records", "at least one is required")
	for i, server := range s.Servers {
		_, err := address.Nameserver(server)
		c.require(err == nil, fmt.Sprintf("servers[%d]", i), "%w", err)
	}
	for i, r := range s.Records {
		c.at("records[%d]", i).record(r)
	}
}

func (c checker) record(r Record) {
	c.name("service", r.Service)
	c.require(r.Name != "", "name", "is required")
	knownType := slices.Contains([]RecordType{"", "a", "aaaa", "srv"}, r.Type)
	c.require(knownType, "type", "%.300q is not one of a, aaaa, srv", r.Type)
	if r.Type == "srv" || r.Type == "" && r.Port == 0 {
		c.require(r.Port == 0, "port", "SRV records have their own")
	} else {
		c.require(isPort(r.Port), "port", "%d is not from 1 to 65535", r.Port)
	}
}

// takeNginxDefaults gives the rest of the file its part of a source's nginx_defaults:
// a request id, and room for 32 KiB of headers.
func (f *File) takeNginxDefaults() {
	if !slices.ContainsFunc(f.Platforms, func(s Source) bool { return s.NginxDefaults }) {
		return
	}
	f.RequestID = cmp.Or(f.RequestID, "X-Request-ID")
	if !f.hasOwnConfig() && !strings.Contains(f.Snippets.Global, "tune.bufsize") {
		f.Snippets.Global = "tune.bufsize 55296\ntune.maxrewrite 16384\n" + f.Snippets.Global
	}
}

func (f *File) hasOwnConfig() bool { return f.HAProxy.BaseConfig != "" || f.HAProxy.MasterSocket != "" }
