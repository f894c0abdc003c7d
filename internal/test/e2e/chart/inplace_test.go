package chart_test

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

const nginxInstall = `{apiVersion: v1, kind: Namespace, metadata: {name: inplace}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: inplace, name: settings}, data: {whitelist-source-range: 10.0.0.0/8, hsts: "false"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: inplace, name: ports}, data: {"5432": "inplace/shop:80"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: inplace, name: old, labels: {app.kubernetes.io/name: ingress-nginx}}
spec:
  selector: {matchLabels: {app: old}}
  template:
    metadata: {labels: {app: old}}
    spec:
      containers:
        - name: controller
          image: old
          args: [/nginx-ingress-controller, --ingress-class=inplace, "--configmap=$(POD_NAMESPACE)/settings",
            --tcp-services-configmap=inplace/ports, --default-ssl-certificate=inplace/any]`

// migrateFindsAConfigMapByItsName must run while the cluster has no controller with the usual labels.
func migrateFindsAConfigMapByItsName(t *testing.T, k *testbed.Kubernetes) {
	k.Apply(t, `{apiVersion: v1, kind: Namespace, metadata: {name: ingress-nginx}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: ingress-nginx, name: ingress-nginx-controller}, data: {whitelist-source-range: 10.1.0.0/16}}
---
`+testbed.ServiceOf("ingress-nginx", "shop", "")+"\n---\n"+testbed.IngressOf("ingress-nginx", "shop", "nginx", "", ruled(testbed.Rule("a.test", "Prefix / shop"))))
	out := testbed.Command(t, "lbctl", "migrate", "--kubeconfig", k.AdminConfig, "--namespace", "ingress-nginx")
	assert.Contains(t, out, "whitelist-source-range: 10.1.0.0/16")
	k.Do(t, "DELETE", "/api/v1/namespaces/ingress-nginx/configmaps/ingress-nginx-controller", "")
	k.Do(t, "DELETE", "/apis/networking.k8s.io/v1/namespaces/ingress-nginx/ingresses/shop", "")
}

func theValuesThatMigratePrintsReplaceNginx(t *testing.T, k *testbed.Kubernetes) {
	k.Apply(t, nginxInstall)
	i, rule := &install{Site: e2e.NewSite(t, ""), k: k, name: "inplace"}, testbed.Rule
	i.serve("shop", "sorry")
	for _, name := range []string{"one", "two", "next"} {
		k.Apply(t, testbed.ServiceOf(i.name, name, "", testbed.Pod(t, name+"-a"), testbed.Pod(t, name+"-b")))
	}
	k.Apply(t, testbed.ServiceOf(i.name, "empty", ""))
	k.Apply(t, "{apiVersion: v1, kind: Service, metadata: {namespace: inplace, name: far}, spec: {type: ExternalName, externalName: shop.inplace.svc}}")
	i.serveAs("login", "http", &http.Server{ReadHeaderTimeout: testbed.Patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Large", strings.Repeat("x", len(r.URL.Query().Get("large"))*60_000))
		w.WriteHeader(map[string]int{"": 401, "ok": 200}[r.Header.Get("Cookie")])
	})})
	fallback, wide := testbed.NewCert(t, "fallback", "any.test"), testbed.NewCert(t, "wide", "*.tls.test")
	i.secret("any", "tls.crt", fallback.Chain, "tls.key", fallback.Key)
	i.secret("wide", "tls.crt", wide.Chain, "tls.key", wide.Key)

	const open = "~whitelist-source-range: 127.0.0.0/8, "
	i.host("private", "", "shop")
	i.host("far", open, "far")
	i.host("empty", open+"~default-backend: sorry", "empty")
	i.host("large", open+"~proxy-buffer-size: 64k", "login")
	i.host("snippet", open+`~server-alias: alias.test, ~configuration-snippet: 'more_set_headers "X-A: 1";', ~server-snippet: "location /a/secret { deny all; }"`, "shop")
	i.host("sso", open+`~auth-url: "https://$host/oauth2/auth", ~auth-signin: "https://auth.test?rm=$request_method"`, "shop")
	i.ingress("oauth2", open, ruled(rule("sso.test", "Prefix /oauth2 login")))
	i.ingress("loose", open, ruled(rule("loose.test", "ImplementationSpecific /swagger shop", "Prefix /swagger-docs sorry")))
	i.ingress("tls", open, "tls: [{hosts: [a.tls.test], secretName: wide}], "+ruled(rule("b.tls.test", "Prefix / shop")))
	i.ingress("sticky", open+"~affinity: cookie", ruled(rule("sticky.test", "Prefix / one", "Prefix /two two")))
	i.ingress("canary", `~canary: "true", ~canary-weight: "50"`, ruled(rule("sticky.test", "Prefix / next")))

	report := i.Run(0, "migrate", "--kubeconfig", k.AdminConfig, "--namespace", i.name)
	assert.Contains(t, report, "11 carry over, 0 differ, 0 would break")
	_, values, _ := strings.Cut(report, "for the class inplace:\n")
	values, _, _ = strings.Cut(values, "\n\n")
	testbed.Write(t, i.Path("values.yaml"), values)
	i.with(i.Path("values.yaml"), "namespaces={inplace}")
	i.Start()
	i.awaitAddress("canary")

	i.throughout(func() {
		i.expect(map[string]string{
			"private.test/": "403", "far.test/": "shop", "empty.test/": "sorry", "large.test/?large=1|Cookie: ok": "",
			"alias.test/": "shop", "alias.test/a/secret": "403",
			"sso.test/a": "302 https://auth.test?rm=GET&rd=http://sso.test%2Fa", "sso.test/a|Cookie: ok": "shop",
			"loose.test/swagger-ui.html": "shop", "loose.test/swagger-docs": "sorry", "b.tls.test/": "308 https://b.tls.test/",
		})
		assert.Equal(t, "1", i.Do(traffic.Request{Host: "alias.test"}).Header.Get("X-A"))
		assert.Equal(t, []string{"wide", "fallback"}, []string{testbed.Served(i.secure, "b.tls.test"), testbed.Served(i.secure, "other.test")})
		assert.Equal(t, "shop", testbed.Front{T: t, Address: i.stream}.Who("", "/"))
		assert.Len(t, i.podsThatABrowserMeets("sticky.test", "/", "/two"), 2)
	})
	assert.Empty(t, i.Status().Problems)

	seen := testbed.Front{T: t, Address: i.metrics}
	assert.Contains(t, seen.Do(traffic.Request{Host: "pod.test", Path: "/metrics"}).Body, "lbctl_endpoints")
	assert.Equal(t, 200, seen.Do(traffic.Request{Host: "pod.test", Path: "/readyz?sources"}).Status)
	assert.Equal(t, 404, seen.Do(traffic.Request{Path: "/v1/status"}).Status)
	assert.Contains(t, i.Do(traffic.Request{Host: "far.test", Path: "/dump"}).Body, "X-Forwarded-For: 127.")
}

func (i *install) podsThatABrowserMeets(host string, paths ...string) map[string]bool {
	jar, _ := cookiejar.New(nil)
	pods := map[string]bool{}
	for n := range 20 * len(paths) {
		u := &url.URL{Scheme: "http", Host: host, Path: paths[n%len(paths)]}
		var cookies []string
		for _, c := range jar.Cookies(u) {
			cookies = append(cookies, c.String())
		}
		got := i.Do(traffic.Request{Host: host, Path: u.Path, Header: []string{"Cookie: " + strings.Join(cookies, "; ")}})
		jar.SetCookies(u, (&http.Response{Header: got.Header}).Cookies())
		pods[got.Body] = true
	}
	return pods
}

func everyValueGivesObjectsThatKubernetesTakes(t *testing.T, k *testbed.Kubernetes) {
	assert.Equal(t, testbed.Read(t, testbed.Root("deploy/alerts.yaml")), testbed.Read(t, testbed.Root("deploy/chart/alerts.yaml")), `run "make manifests"`)
	render := func(name string, values ...string) (string, error) {
		command := helm(name, values...)
		text, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
		return string(text), err
	}
	for name, c := range map[string]struct{ values, want []string }{
		"scaled": {
			values: []string{
				"autoscaling.enabled=true", "podAnnotations.a=b", "podLabels.c=d", "priorityClassName=high", "hostPorts=true", "admin.tokenSecret=t",
				"extraEnv[0].name=GREETING", "extraVolumes[0].name=more", "extraVolumeMounts[0].name=more", "extraVolumeMounts[0].mountPath=/more",
				"tcpServices.22=git/ssh:22::PROXY", "tcpServices.8080=a/b:1", "config.access_log=stdout", "service.ipFamilyPolicy=PreferDualStack",
				"affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey=rack",
			},
			want: []string{"HorizontalPodAutoscaler", "GREETING", "/more", "rack", "hostPort: 443", "targetPort: 10022", "targetPort: 18080", "lbctl/restart", `"git/ssh:22:PROXY"`, "token_file"},
		},
		"everywhere": {
			values: []string{"kind=DaemonSet", "hostNetwork=true", "ipv6=false", "ports.http=9080"},
			want:   []string{"kind: DaemonSet", "hostNetwork: true", `bind: "9080"`},
		},
	} {
		text, err := render(name, c.values...)
		require.NoError(t, err, text)
		k.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}")
		k.Apply(t, text)
		for _, want := range c.want {
			assert.Contains(t, text, want)
		}
	}

	text, err := render("watched", "metrics.serviceMonitor=true", "metrics.alerts=true")
	require.NoError(t, err, text)
	assert.Regexp(t, `(?s)kind: PrometheusRule.*\n  groups:.*LbctlServiceUnserved.*kind: ServiceMonitor`, text)
	for value, cause := range map[string]string{"replicaCount=3": "replicaCount", "service.tpye=NodePort": "tpye", "ports.http=80": "1,?024"} {
		text, err := render("mistaken", value)
		require.Error(t, err, value)
		assert.Regexp(t, cause, text)
	}
}
