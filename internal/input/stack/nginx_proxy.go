package stack

import (
	"cmp"
	"slices"
	"strings"
)

// privateRanges are those that nginx-proxy's NETWORK_ACCESS=internal lets in.
const privateRanges = "127.0.0.0/8,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,fc00::/7"

const nginxProxyPrefix = "com.github.nginx-proxy.nginx-proxy."

func carryNginxProxy(s *Stack, drafts map[string]*draft) {
	var hasProxy, hasPasswords bool
	for _, own := range s.inOrder() {
		if slices.Contains([]string{"nginx-proxy", "docker-gen"}, imageName(own.image)) {
			hasProxy = true
		}
	}
	for _, own := range s.inOrder() {
		if hasProxy && own.env["VIRTUAL_HOST"] == "" {
			hasPasswords = drafts[own.name].reviewNginxFiles() || hasPasswords
		}
	}
	for _, own := range s.inOrder() {
		d := drafts[own.name]
		switch {
		case own.env["VIRTUAL_HOST_MULTIPORTS"] != "":
			d.refuse("VIRTUAL_HOST_MULTIPORTS",
				"it is left out: write each port as lbctl.services.NAME.port and lbctl.services.NAME.host")
		case own.env["VIRTUAL_HOST"] != "":
			d.carryVirtualHost()
			d.joinNamesakes(s)
			if hasPasswords {
				d.closeBy(d.out, own.name+"-users",
					"htpasswd", "nginx-proxy may have a file of users for its host; if not, delete lbctl.use")
			}
		}
		if hasProxy && slices.Contains(own.unread, "env_file") {
			d.refuse("env_file",
				`it is not read, and may set VIRTUAL_HOST or NETWORK_ACCESS: use "docker compose config | lbctl migrate -f -"`)
		}
	}
}

// reviewNginxFiles reports the mounts that give nginx config of the user's own, and whether there are files of users.
func (d *draft) reviewNginxFiles() (hasPasswords bool) {
	for _, target := range keysOf(d.mounts) {
		isFromHost := strings.ContainsAny(d.mounts[target], "/.~"+variable)
		switch {
		case strings.HasPrefix(target, "/etc/nginx/htpasswd"):
			hasPasswords = true
		case !strings.HasPrefix(target, "/etc/nginx/vhost.d") && !strings.HasPrefix(target, "/etc/nginx/conf.d"):
		case isFromHost:
			d.refuse(target, "it is not read, and may have restrictions: carry those over by hand")
		default:
			d.differs(target, "that volume is not read: if you have put config of your own there, carry it over by hand")
		}
	}
	return hasPasswords
}

func (d *draft) carryVirtualHost() {
	var hosts []string
	for _, host := range list(d.env["VIRTUAL_HOST"]) {
		if strings.HasPrefix(host, "~") || strings.HasSuffix(host, "*") {
			d.refuse("VIRTUAL_HOST", "%s is left out: lbctl takes a wildcard only at the start of a host", host)
			continue
		}
		hosts = append(hosts, strings.Replace(host, "*.", "**.", 1))
	}
	if len(hosts) == 0 {
		return
	}
	d.out["host"] = strings.Join(hosts, ",")
	d.carried("VIRTUAL_HOST")
	if port := d.env["VIRTUAL_PORT"]; port != "" {
		d.out["port"] = port
	}
	d.carryVirtualPath()
	d.carryVirtualProtocol()

	hasCertificate := d.env["LETSENCRYPT_HOST"]+d.env["ACME_HOST"]+d.env["CERT_NAME"] != ""
	if method := cmp.Or(d.env["HTTPS_METHOD"], "redirect"); method == "nohttp" || method == "redirect" && hasCertificate {
		d.out["redirect_https"] = "true"
	}
	if hsts := cmp.Or(d.env["HSTS"], "max-age=31536000"); hsts != "off" && d.out["redirect_https"] != "" {
		d.out["response_headers.strict-transport-security"] = hsts
	}
	for _, key := range keysOf(d.labels) {
		if key == nginxProxyPrefix+"ssl_verify_client" {
			d.closeBy(d.out, "client-certificate", key, "clients' certificates take a listener with client_ca_file")
		} else if strings.HasPrefix(key, nginxProxyPrefix) {
			d.differs(key, "it is left out")
		}
	}
}

// joinNamesakes sees to the containers that have a host and path of this one's, itself among them.
// nginx-proxy balances between those, and a restriction of any holds for all.
func (d *draft) joinNamesakes(s *Stack) {
	hosts := list(d.env["VIRTUAL_HOST"])
	for _, other := range s.inOrder() {
		theirs := list(other.env["VIRTUAL_HOST"])
		sharesHost := slices.ContainsFunc(theirs, func(host string) bool { return slices.Contains(hosts, host) })
		if d.out["host"] == "" || !sharesHost || other.env["VIRTUAL_PATH"] != d.env["VIRTUAL_PATH"] {
			continue
		}
		if access := other.env["NETWORK_ACCESS"]; access != "" && access != "external" {
			d.out["allow"] = privateRanges
			if d.carried("NETWORK_ACCESS"); strings.Contains(access, variable) {
				d.differs("NETWORK_ACCESS", "%s is taken for internal: if it is not, delete lbctl.allow", access)
			}
		}
		switch {
		case other == d.service:
		case slices.Equal(hosts, theirs):
			d.out["service"] = cmp.Or(d.out["service"], nameFor(min(d.name, other.name)))
		default:
			d.differs("VIRTUAL_HOST",
				"%s has some of its hosts: give both one lbctl.service, or only one gets requests", other.name)
		}
	}
}

func (d *draft) carryVirtualPath() {
	path, destination := d.env["VIRTUAL_PATH"], d.env["VIRTUAL_DEST"]
	if pattern, isPattern := strings.CutPrefix(path, "~"); isPattern {
		d.out["path"], d.out["match"] = wholePath(strings.TrimSpace(pattern)), "regex"
		if rest, ignoresCase := strings.CutPrefix(pattern, "*"); ignoresCase {
			d.out["path"] = "(?i:" + wholePath(strings.TrimSpace(rest)) + ")"
		}
	} else if path != "" {
		d.out["path"] = path
	}
	if d.out["match"] == "" && path != "" && !strings.HasSuffix(path, "/") {
		d.differs("VIRTUAL_PATH", "%s takes %[1]s/x, and no longer %[1]sx", path)
	}
	if destination != "" {
		d.out["rewrite.prefix"] = destination
	}
}

func (d *draft) carryVirtualProtocol() {
	protocol := cmp.Or(d.env["VIRTUAL_PROTO"], "http")
	switch protocol {
	case "http", "https":
	case "grpc", "grpcs":
		d.out["protocol"] = "grpc"
	default:
		d.refuse("VIRTUAL_PROTO", "lbctl does not speak %s: have the app serve HTTP", protocol)
	}
	if protocol == "https" || protocol == "grpcs" {
		d.out["tls.insecure"] = "true" // as nginx has it
	}
}
