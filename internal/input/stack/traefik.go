package stack

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/input/finding"
)

// A traefik is what Traefik makes of a whole stack. A router may use the middlewares of any container.
type traefik struct {
	// proxy is Traefik's own service, or nil, and static has its flags and variables as lower-case keys.
	proxy  *service
	static values
	// middlewares go by "http.NAME" or "tcp.NAME".
	middlewares map[string]values
	stack       *Stack
}

func newTraefik(s *Stack) *traefik {
	t := &traefik{stack: s, static: values{}, middlewares: map[string]values{}}
	for _, own := range s.inOrder() {
		if imageName(own.image) == "traefik" {
			t.readStatic(own)
		}
		for _, protocol := range []string{"http", "tcp"} {
			for name, options := range traefikLabels(own).groups(protocol + ".middlewares.") {
				t.middlewares[protocol+"."+name] = options
			}
		}
	}
	return t
}

func imageName(image string) string {
	image = variables.ReplaceAllString(image, "")
	name, _, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	name, _, _ = strings.Cut(name, "@")
	return name
}

func (t *traefik) readStatic(proxy *service) {
	t.proxy = proxy
	for key, value := range proxy.env {
		if key, ok := strings.CutPrefix(strings.ToLower(key), "traefik_"); ok {
			t.static[strings.ReplaceAll(key, "_", ".")] = value
		}
	}
	for _, flag := range proxy.command {
		if flag, ok := strings.CutPrefix(readValue(flag), "--"); ok {
			key, value, _ := strings.Cut(flag, "=")
			t.static[strings.ToLower(key)] = strings.Trim(value, `"'`)
		}
	}
}

// traefikLabels returns a service's, in lower case and without their prefix.
func traefikLabels(s *service) values {
	own := values{}
	for key, value := range s.labels {
		if key, ok := strings.CutPrefix(strings.ToLower(key), "traefik."); ok {
			own[key] = value
		}
	}
	return own
}

// groups returns the values under "PREFIXNAME.", by name, each with just the rest of its key.
func (v values) groups(prefix string) map[string]values {
	groups := map[string]values{}
	for key, value := range v {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			name, option, _ := strings.Cut(rest, ".")
			if groups[name] == nil {
				groups[name] = values{}
			}
			groups[name][option] = value
		}
	}
	return groups
}

func keysOf[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (t *traefik) carry(drafts map[string]*draft) {
	var all []*router
	for _, s := range t.stack.inOrder() {
		all = append(all, t.readRouters(drafts[s.name])...)
	}
	closeOvertaking(all)
	for _, s := range t.stack.inOrder() {
		d := drafts[s.name]
		writeServices(d, slices.DeleteFunc(slices.Clone(all), func(r *router) bool { return r.draft != d }))
		if doubt := t.doubtsAbout(s); doubt != "" && len(d.out) > 0 {
			d.closeAll("published", "enable", "Traefik may not serve it, because of "+doubt+"; if it does, delete that use")
		}
	}
	if t.proxy != nil {
		t.reviewStatic(drafts[t.proxy.name])
	}
}

// doubtsAbout returns what may keep Traefik from serving a container that has routers, or "".
func (t *traefik) doubtsAbout(s *service) string {
	enable := cmp.Or(traefikLabels(s)["enable"], t.static["providers.docker.exposedbydefault"])
	switch {
	case strings.Contains(enable, variable):
		return "the variable in " + enable
	case t.static["providers.docker.constraints"] != "":
		return "providers.docker.constraints"
	default:
		return ""
	}
}

// defaultPoints returns the entry points that are marked for the routers that name none.
func (t *traefik) defaultPoints() []string {
	return slices.DeleteFunc(keysOf(t.static.groups("entrypoints.")), func(name string) bool {
		value, isGiven := t.static["entrypoints."+name+".asdefault"]
		return !isGiven || strings.EqualFold(value, "false")
	})
}

var knownLabel = regexp.MustCompile(`^(http|tcp)\.(routers|services|middlewares)\.`)

func (t *traefik) readRouters(d *draft) (routers []*router) {
	own := traefikLabels(d.service)
	isByDefault := !strings.EqualFold(t.static["providers.docker.exposedbydefault"], "false")
	if len(own) == 0 || strings.EqualFold(own["enable"], "false") || own["enable"] == "" && !isByDefault {
		return nil
	}
	for _, protocol := range []string{"http", "tcp"} {
		groups := own.groups(protocol + ".routers.")
		for _, name := range keysOf(groups) {
			routers = append(routers, t.readRouter(d, protocol, name, groups[name])...)
		}
	}
	for _, key := range keysOf(own) {
		switch protocol, _, _ := strings.Cut(key, "."); {
		case key == "enable" || key == "docker.network":
		case protocol == "udp":
			d.refuse("udp", "lbctl balances no UDP")
		case !knownLabel.MatchString(key):
			d.refuse("traefik."+key, "it is no label of Traefik 2 or 3 that lbctl knows, and may be a restriction")
		}
	}
	if len(d.findings) == 0 && len(own.groups("http.middlewares.")) == 0 {
		d.refuse("routers", "it has none, so Traefik's default rule gives it a host: name that in lbctl.host")
	}
	if network := cmp.Or(own["docker.network"], t.static["providers.docker.network"]); network != "" && len(routers) > 0 {
		d.out["network"] = network
	}
	return routers
}

// reviewStatic says what lbctl.yaml needs in the place of Traefik's own settings.
func (t *traefik) reviewStatic(d *draft) {
	points := t.static.groups("entrypoints.")
	for _, name := range keysOf(points) {
		bind := strings.TrimPrefix(strings.TrimSuffix(points[name]["address"], "/tcp"), ":")
		listener := "name: " + name + ", bind: " + strconv.Quote(bind)
		for _, key := range keysOf(points[name]) {
			switch value := points[name][key]; key {
			case "http.redirections.entrypoint.to":
				listener += ", redirect_https: true"
			case "forwardedheaders.trustedips":
				listener += ", trusted_proxies: [" + value + "]"
			case "http.tls.options":
				d.refuse("entrypoints."+name+"."+key, "they may ask for clients' certificates: give the listener client_ca_file")
			case "proxyprotocol.trustedips", "proxyprotocol.insecure":
				d.differs("entrypoints."+name+"."+key, "give the listener accept_proxy, and let only those proxies reach it")
			}
		}
		for _, p := range d.ports {
			if p.HostIP != "" && p.HostIP != "0.0.0.0" && strings.HasSuffix(":"+bind, ":"+p.Target) {
				d.differs("entry point "+name,
					"it is published only on %s: publish or bind the listener only there too", p.HostIP)
			}
		}
		d.find(finding.Carried, "entry point "+name, "give lbctl.yaml the listener {%s%s}", listener, t.protocolOf(name))
	}
	for _, name := range keysOf(t.static.groups("certificatesresolvers.")) {
		if provider := t.static["certificatesresolvers."+name+".acme.dnschallenge.provider"]; provider != "" {
			d.differs("certificate resolver "+name, "set acme.dns in lbctl.yaml, for %s", provider)
		}
	}
	isFile := func(target string) bool { return strings.Contains(target, "traefik.") || target == "/etc/traefik" }
	if t.static["configfile"] != "" || slices.ContainsFunc(keysOf(d.mounts), isFile) {
		d.refuse("its config file", "it is not read: if an entry point there has middlewares, give that listener a use")
	}
	if len(t.static.groups("providers.file.")) > 0 {
		d.differs("providers.file", "its routers are not read: write them as services in lbctl.yaml")
	}
}

// protocolOf returns the rest of the listener for an entry point, going by the routers that are on it.
func (t *traefik) protocolOf(point string) string {
	endsTLS := len(t.static.groups("entrypoints."+point+".http.tls")) > 0
	for _, s := range t.stack.inOrder() {
		for _, r := range traefikLabels(s).groups("tcp.routers.") {
			switch {
			case !slices.Contains(list(strings.ToLower(r["entrypoints"])), point):
			case r["tls.passthrough"] == "true":
				return ", protocol: sni"
			case hasTLS(r):
				return ", protocol: tls, acme: true"
			default:
				return ", protocol: tcp"
			}
		}
		for _, r := range traefikLabels(s).groups("http.routers.") {
			endsTLS = endsTLS || hasTLS(r) && slices.Equal(list(strings.ToLower(r["entrypoints"])), []string{point})
		}
	}
	if endsTLS || strings.HasSuffix(t.static["entrypoints."+point+".address"], ":443") {
		return ", protocol: https, acme: true"
	}
	return ""
}

func hasTLS(router values) bool { return router["tls"] != "false" && len(router.groups("tls")) > 0 }
