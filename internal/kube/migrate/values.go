package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/kube/nginx"
	"github.com/lbctl/lbctl/lb/spec"
)

// Values are those of lbctl's chart that stand for an install of ingress-nginx.
type Values struct {
	ClassName          string            `json:"className"`
	CreateClass        bool              `json:"createClass"`
	Namespaces         []string          `json:"namespaces,omitempty"`
	NginxDefaults      bool              `json:"nginxDefaults"`
	NginxConfig        map[string]string `json:"nginxConfig,omitempty"`
	Passthrough        bool              `json:"passthrough,omitempty"`
	DefaultCertificate string            `json:"defaultCertificate,omitempty"`
	TCPServices        map[string]string `json:"tcpServices,omitempty"`
	Listener           struct {
		TrustedProxies []string `json:"trusted_proxies,omitempty"`
	} `json:"listener,omitzero"`
	Service struct {
		Type                     string            `json:"type,omitempty"`
		Annotations              map[string]string `json:"annotations,omitempty"`
		LoadBalancerClass        string            `json:"loadBalancerClass,omitempty"`
		LoadBalancerSourceRanges []string          `json:"loadBalancerSourceRanges,omitempty"`
		ProxyProtocol            bool              `json:"proxyProtocol,omitempty"`
	} `json:"service,omitzero"`
	Config struct {
		Snippets struct {
			Global string `json:"global,omitempty"`
		} `json:"snippets,omitzero"`
	} `json:"config,omitzero"`
}

// reviewController reports on the install that serves some Ingresses. The report has no Name if its ConfigMap is not here.
func (in *Input) reviewController(c controller, class string, ingresses []*networkingv1.Ingress) Report {
	v := &Values{ClassName: cmp.Or(class, in.classOf(c)), NginxDefaults: true}
	r := Report{Kind: ConfigMap, Class: class, Values: v, Findings: []finding.Finding{}}
	config := map[string]string{}
	if found := in.configMaps[c.configMap]; found != nil {
		r.Namespace, r.Name = found.Namespace, found.Name
		maps.Copy(config, found.Data)
	}
	v.fit(config, ingresses)
	r.Findings = slices.Concat(r.Findings, v.takeProxies(config), v.takeConfig(config), in.reviewStreams(c, v))
	r.Findings = slices.Concat(r.Findings, in.takeFlags(c, v, ingresses), in.takeService(c, v))
	r.Verdict = finding.Overall(r.Findings)
	return r
}

// fit sets the values that the Ingresses call for.
func (v *Values) fit(config map[string]string, ingresses []*networkingv1.Ingress) {
	room := nginx.HeaderRoom(config)
	for _, i := range ingresses {
		room = max(room, nginx.HeaderRoom(i.Annotations))
		passes := i.Annotations[nginx.Prefix+"ssl-passthrough"] == "true" || i.Annotations[nginx.Prefix+"auth-tls-secret"] != ""
		v.Passthrough = v.Passthrough || passes
	}
	if room > nginx.UsualHeaderRoom {
		const reserve, overhead = 16 << 10, 6 << 10 // as with nginx_defaults
		v.Config.Snippets.Global = fmt.Sprintf("tune.bufsize %d\ntune.maxrewrite %d\n", room+overhead+reserve, reserve)
	}
}

// takeProxies takes the keys about the proxies in front out of a config.
func (v *Values) takeProxies(config map[string]string) (findings []finding.Finding) {
	const rangesKey = "proxy-real-ip-cidr"
	v.Service.ProxyProtocol = config["use-proxy-protocol"] == "true"
	ranges := strings.Fields(strings.ReplaceAll(config[rangesKey], ",", " "))
	isForwarded := config["use-forwarded-headers"] == "true" || config["enable-real-ip"] == "true"
	for _, key := range []string{"enable-real-ip", rangesKey, "use-forwarded-headers", "use-proxy-protocol"} {
		if _, isGiven := config[key]; isGiven {
			findings = append(findings, finding.Finding{Subject: key, Verdict: finding.Carried})
		}
		delete(config, key)
	}
	if !isForwarded || v.Service.ProxyProtocol && len(ranges) == 0 {
		return findings
	}
	prefixes, err := spec.ParseRanges(ranges)
	if err != nil || len(ranges) == 0 || slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Bits() == 0 }) {
		const cure = "it lets any client choose its own address: put the ranges of your proxies in listener.trusted_proxies"
		return append(findings, finding.Finding{Subject: rangesKey, Verdict: finding.Breaks, Detail: cure})
	}
	v.Listener.TrustedProxies = ranges
	return findings
}

// takeConfig also keeps a restriction that has no counterpart, so that the Ingresses stay closed until the user removes it.
func (v *Values) takeConfig(config map[string]string) []finding.Finding {
	v.NginxConfig = map[string]string{}
	findings := nginx.JudgeConfig(config)
	for i, f := range findings {
		if f.Verdict == finding.Refused {
			findings[i].Detail += "; every Ingress is closed while nginxConfig has it"
		}
		if nginx.Honours(f.Subject) || f.Verdict == finding.Refused {
			v.NginxConfig[f.Subject] = config[f.Subject]
		}
	}
	return findings
}

var stream = regexp.MustCompile(`^[-a-z0-9]+/[-a-z0-9]+:[-a-z0-9]+(:(PROXY)?){0,2}$`)

func (in *Input) reviewStreams(c controller, v *Values) (findings []finding.Finding) {
	add := func(subject string, verdict finding.Verdict, detail string) {
		findings = append(findings, finding.Finding{Subject: subject, Verdict: verdict, Detail: detail})
	}
	v.TCPServices = map[string]string{}
	for _, key := range []string{c.tcp, c.udp} {
		found := in.configMaps[key]
		if found == nil && key != "" {
			add(key, finding.Doubtful, "that ConfigMap of ports was not found")
		}
		data := cmp.Or(found, &corev1.ConfigMap{}).Data
		for _, port := range slices.Sorted(maps.Keys(data)) {
			switch target := strings.TrimSpace(data[port]); {
			case key == c.udp:
				add("udp-services "+port, finding.Breaks, "lbctl balances no UDP")
			case !stream.MatchString(target) || strings.Trim(port, "0123456789") != "":
				add("tcp-services "+port, finding.Ignored, "it is not PORT: NAMESPACE/NAME:PORT")
			default:
				add("tcp-services "+port, finding.Carried, "")
				v.TCPServices[port] = target
			}
		}
	}
	return findings
}
