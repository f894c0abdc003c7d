package chart_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

// This file has ingress-nginx's annotations. TestTheChart runs it.

// throughout checks a thing as it is, after a reload, and after a restart of lbctl.
func (i *install) throughout(check func()) {
	check()
	i.Run(0, "reload")
	check()
	i.Daemon.Kill()
	check()
	i.Start()
	testbed.Eventually(i.T, "it has synced", func() bool { return !i.Status().Sources[0].LastSync.IsZero() })
	check()
}

// expect takes requests as "HOST/PATH|HEADER|...", and the status and Location, or the body, that each gets.
func (i *install) expect(cases map[string]string) {
	i.T.Helper()
	for request, want := range cases {
		parts := strings.Split(request, "|")
		host, path, _ := strings.Cut(parts[0], "/")
		response := i.Do(traffic.Request{Host: host, Path: "/" + path, Header: parts[1:]})
		if response.Status != http.StatusOK {
			response.Body = strings.TrimSpace(fmt.Sprint(response.Status, " ", response.Header.Get("Location")))
		}
		assert.Equal(i.T, want, response.Body, request)
	}
}

// host makes an Ingress for all of NAME.test.
func (i *install) host(name, annotations, service string) {
	i.ingress(name, annotations, ruled(testbed.Rule(name+".test", "Prefix / "+service)))
}

func nginxAnswers(i *install) {
	t, rule := i.T, testbed.Rule
	i.serve("shop", "canary")
	i.serveAs("echo", "http", &http.Server{Handler: http.HandlerFunc(describe), ReadHeaderTimeout: testbed.Patience})
	i.k.Apply(t, testbed.ServiceOf(i.name, "pair", "lbctl.health.path: /healthz", testbed.Pod(t, "a"), testbed.Pod(t, "b")))
	i.ingress("rewrite", `~rewrite-target: /$2`, ruled(rule("paths.test", "ImplementationSpecific /api(/|$)(.*) echo")))
	i.ingress("longer", "", ruled(rule("paths.test", "Prefix /api/static/files shop")))
	i.ingress("regex", `~use-regex: "true"`, ruled(rule("regex.test", "ImplementationSpecific /u/[0-9]+ echo", "Prefix / shop")))
	i.host("vhost", "~upstream-vhost: inner.test", "echo")
	i.host("moved", "~permanent-redirect: https://new.test/here", "shop")
	i.host("away", "~temporal-redirect: https://new.test$request_uri", "shop")
	i.host("root", `~app-root: /app, ~from-to-www-redirect: "true"`, "shop")
	i.host("forced", `~force-ssl-redirect: "true"`, "shop")
	i.host("cors", `~enable-cors: "true", ~cors-allow-origin: "https://a.test, https://b.test"`, "shop")
	i.host("sticky", "~affinity: cookie, ~session-cookie-name: route", "pair")
	i.host("slow", `~proxy-read-timeout: "1", ~proxy-buffering: "off", ~custom-http-errors: "404"`, "shop")
	i.host("split", "", "shop")
	i.ingress("canary", `~canary: "true", ~canary-weight: "50", ~canary-by-header: X-Try, ~canary-by-cookie: try`, ruled(rule("split.test", "Prefix / canary")))
	i.Start()
	i.awaitAddress("canary")
	i.awaitEvents("custom-http-errors: lbctl does not honour it")
	assert.NotContains(t, i.k.Do(t, "GET", i.at("events"), ""), "proxy-buffering")
	i.Run(0, "wait", "answers.pair.80", "--serving", "2")
	first := i.Do(traffic.Request{Host: "sticky.test"})
	cookie, _, _ := strings.Cut(first.Header.Get("Set-Cookie"), ";")
	require.Contains(t, cookie, "route=")

	i.throughout(func() {
		i.expect(map[string]string{
			"paths.test/api/a/b?c=d": "HTTP/1.1 paths.test /a/b?c=d", "paths.test/API": "HTTP/1.1 paths.test /",
			"paths.test/apix": "404", "paths.test/api/static/files/x": "shop",
			"regex.test/u/12/x": "HTTP/1.1 regex.test /u/12/x", "regex.test/u/x": "shop",
			"vhost.test/":  "HTTP/1.1 inner.test /",
			"moved.test/x": "301 https://new.test/here", "away.test/x?y": "302 https://new.test/x?y",
			"root.test/": "302 http://root.test/app", "root.test/app": "shop", "www.root.test/x": "308 http://root.test/x",
			"forced.test/x": "308 https://forced.test/x",
			"split.test/|X-Try: always|Cookie: try=never": "canary", "split.test/|X-Try: never|Cookie: try=always": "shop",
			"split.test/|Cookie: try=always": "canary", "split.test/|Cookie: try=never": "shop",
			"sticky.test/1|Cookie: " + cookie: first.Body, "sticky.test/2|Cookie: " + cookie: first.Body,
		})
		assert.Len(t, i.Spread("split.test", 40), 2)
		for origin, want := range map[string]string{"https://b.test": "https://b.test", "https://c.test": ""} {
			response := i.Do(traffic.Request{Host: "cors.test", Header: []string{"Origin: " + origin}})
			assert.Equal(t, want, response.Header.Get("Access-Control-Allow-Origin"))
		}
	})
	large := "X-Large: " + strings.Repeat("x", 7000) // ingress-nginx takes four of 8 KB
	i.expect(map[string]string{"slow.test/hold": "504", "root.test/app|" + large + "|" + large + "|" + large: "shop"})
	assert.Empty(t, i.Status().Problems)
}

func nginxAccess(i *install) {
	t, rule := i.T, testbed.Rule
	i.serve("shop", "solver")
	i.serveAs("login", "http", &http.Server{ReadHeaderTimeout: testbed.Patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-User", "ada")
		w.WriteHeader(map[string]int{"": 401, "ok": 200, "no": 403}[r.Header.Get("Cookie")])
	})})
	i.secret("users", "auth", "\ufeffada:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\r\n")
	const basicAuth = "~auth-type: basic, ~auth-secret: users"
	i.host("basic", basicAuth, "shop")
	i.host("lost", "~auth-type: basic, ~auth-secret: gone", "shop")
	i.host("digest", "~auth-type: digest, ~auth-secret: users", "shop")
	i.host("inside", `~whitelist-source-range: "10.0.0.0/8, 127.0.0.0/8"`, "shop")
	i.host("outside", "~allowlist-source-range: 10.0.0.0/8", "shop")
	i.host("denied", "~denylist-source-range: 127.0.0.0/8", "shop")
	i.host("sso", `~auth-url: "http://login.access.svc.cluster.local/check", ~auth-signin: "https://$host/start", ~auth-response-headers: X-User`, "shop")
	i.host("small", "~proxy-body-size: 1k", "shop")
	i.host("rate", `~limit-rpm: "1", ~limit-burst-multiplier: "2"`, "shop")
	i.host("snippet", `~server-snippet: "deny all;"`, "shop")
	i.host("open", "", "shop")
	i.ingress("foreign", "haproxy.org/allow-list: 10.0.0.0/8", ruled(rule("open.test", "Prefix /admin shop")))
	i.ingress("loose", basicAuth, ruled(rule("open.test", "ImplementationSpecific /staff shop")))
	i.ingress("solver", `~whitelist-source-range: "0.0.0.0/0,::/0"`, ruled(
		rule("basic.test", "Exact /.well-known/acme-challenge/abc solver"), rule("snippet.test", "Exact /.well-known/acme-challenge/abc solver")))
	i.Start()
	i.awaitAddress("solver")
	i.awaitEvents("haproxy.org/allow-list: it may restrict access", "server-snippet", "there is no Secret gone", "only basic is supported")
	assert.Equal(t, map[string]int{"shop": 2, "429": 1}, i.Spread("rate.test", 3))

	i.throughout(func() {
		i.expect(map[string]string{
			"basic.test/": "401", "basic.test/|Authorization: Basic YWRhOnNlY3JldA==": "shop", "lost.test/": "403", "digest.test/": "403",
			"inside.test/": "shop", "outside.test/": "403", "denied.test/": "403",
			"sso.test/a": "302 https://sso.test/start?rd=http://sso.test%2Fa", "sso.test/|Cookie: no": "403",
			"snippet.test/": "403", "open.test/": "shop", "open.test/admin": "403", "open.test/x/../admin": "403", "open.test/staff.php": "401",
			"basic.test/.well-known/acme-challenge/abc": "solver", "snippet.test/.well-known/acme-challenge/abc": "solver",
		})
		seen := i.Do(traffic.Request{Host: "sso.test", Path: "/dump", Header: []string{"Cookie: ok", "X-User: eve", "X-Real-IP: 10.0.0.1"}}).Body
		assert.Contains(t, seen, "X-User: ada")
		assert.NotRegexp(t, `eve|10\.0\.0\.1`, seen)
		assert.Equal(t, 200, i.Do(traffic.Request{Host: "small.test", Body: strings.Repeat("x", 1024)}).Status)
		assert.Equal(t, 413, i.Do(traffic.Request{Host: "small.test", Body: strings.Repeat("x", 1025)}).Status)
	})
	assert.Contains(t, fmt.Sprint(i.Status().Problems), "haproxy.org/allow-list")

	report := i.Run(1, "migrate", "--kubeconfig", i.k.AdminConfig, "--namespace", i.name)
	assert.Contains(t, report, "access/basic, of the class access: carried")
	assert.Contains(t, report, "there is no Secret gone")

	i.secret("gone", "auth", "ada:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=")
	testbed.Eventually(t, "the Secret is read", func() bool { return i.Who("lost.test", "/") == "401" })
}

func nginxTLS(i *install) {
	t, rule := i.T, testbed.Rule
	ours, pods, staff := testbed.NewCert(t, "ours", "*.test", "shop.test", "staff.test", "plain.test"), testbed.NewCert(t, "pods", "own.test"), testbed.NewCert(t, "staff")
	i.serve("shop")
	i.serveAs("own", "http", &http.Server{Handler: http.HandlerFunc(describe), TLSConfig: pods.Server(t), ReadHeaderTimeout: testbed.Patience})
	i.secret("tls", "tls.crt", ours.Chain, "tls.key", ours.Key)
	i.secret("staff", "ca.crt", staff.Chain)
	secured := func(name, annotations, service string) {
		i.ingress(name, annotations, fmt.Sprintf("tls: [{hosts: [%s.test], secretName: tls}], ", name)+ruled(rule(name+".test", "Prefix / "+service)))
	}
	secured("shop", "", "shop")
	secured("plain", `~ssl-redirect: "false", ~backend-protocol: HTTPS`, "own")
	secured("staff", "~auth-tls-secret: secure/staff", "shop")
	i.host("own", `~ssl-passthrough: "true"`, "own")
	i.Start()
	i.awaitAddress("own")

	get := func(config *tls.Config, host string) string {
		response, err := i.overTLS(config, traffic.Request{Host: host, Path: "/dump"})
		return fmt.Sprint(response, err)
	}
	member, stranger := trusting(t, ours, "staff.test"), trusting(t, ours, "staff.test")
	member.Certificates, stranger.Certificates = staff.Server(t).Certificates, pods.Server(t).Certificates
	i.throughout(func() {
		i.expect(map[string]string{
			"shop.test/a": "308 https://shop.test/a", "plain.test/": "HTTP/1.1 plain.test /", "staff.test/": "308 https://staff.test/",
		})
		seen := get(trusting(t, ours, "shop.test"), "shop.test")
		for _, want := range []string{"max-age=31536000; includeSubDomains", "X-Real-Ip: 127.", "X-Forwarded-Proto: https", "X-Forwarded-Port: 443"} {
			assert.Contains(t, seen, want)
		}
		assert.Contains(t, get(trusting(t, pods, "own.test"), "own.test"), "HTTP/1.1 own.test /dump")
		assert.Contains(t, get(member, "staff.test"), "Ssl-Client-Verify: SUCCESS")
		assert.NotContains(t, get(stranger, "staff.test"), "GET /dump")
		assert.Contains(t, get(trusting(t, ours, "shop.test"), "staff.test"), "{421 ", "another server name is no way around")
	})
	assert.Empty(t, i.Status().Problems)
}

func TestMigrateListsTheHostsThatNamespacesShare(t *testing.T) {
	s := e2e.NewSite(t, "")
	manifests := func(annotations string) {
		testbed.Write(t, s.Path("all.yaml"), strings.Join([]string{
			testbed.IngressOf("a", "shop", "nginx", annotations, ruled(testbed.Rule("shop.test", "Prefix / shop"), testbed.Rule("own.test", "Prefix / shop"))),
			testbed.IngressOf("b", "blog", "nginx", "", ruled(testbed.Rule("shop.test", "Prefix /blog blog"))),
		}, "\n---\n"))
	}
	const listed = "share_hosts:\n  shop.test belongs to a, and is wanted by b\n\n"
	manifests("")
	assert.Contains(t, s.Run(1, "migrate", "-f", "all.yaml"), listed)
	manifests("lbctl.share_hosts: b")
	assert.Contains(t, s.Run(0, "migrate", "-f", "all.yaml"), listed)
}
