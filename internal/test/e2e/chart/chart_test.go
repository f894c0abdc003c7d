package chart_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

// An install is a release of the chart. Its daemon has the release's config and service account.
// The release, its namespace and its class have one name.
type install struct {
	*e2e.Site
	k      *testbed.Kubernetes
	name   string
	secure string
	// metrics and stream stand for the ports 9404 and 5432.
	metrics, stream string
}

// newInstall applies the chart with some values, as "key=value". With none it is deploy/kubernetes.yaml, which is there already.
func newInstall(t *testing.T, k *testbed.Kubernetes, name string, values ...string) *install {
	return (&install{Site: e2e.NewSite(t, ""), k: k, name: name}).with(values...)
}

func (i *install) with(values ...string) *install {
	t, k, name := i.T, i.k, i.name
	i.secure, i.metrics, i.stream = testbed.Address(), testbed.Address(), testbed.Address()
	if len(values) > 0 {
		k.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}")
		k.Apply(t, testbed.Command(t, helm(name, values...)[0], helm(name, values...)[1:]...))
	}
	var configMap struct{ Data map[string]string }
	require.NoError(t, json.Unmarshal([]byte(k.Do(t, "GET", i.at("configmaps/"+name), "")), &configMap))
	toLoopback := strings.NewReplacer(
		"[::]:8080", asIPv6(i.Address), "[::]:8443", asIPv6(i.secure), "[::]:5432", asIPv6(i.stream), ":9404", i.metrics,
		"127.0.0.1:8442", testbed.Address(), "127.0.0.1:8404", testbed.Address(),
		"/var/lib/lbctl", ".lbctl",
	)
	config := toLoopback.Replace(configMap.Data["lbctl.yaml"])
	testbed.Write(t, i.Path("lbctl.yaml"), fmt.Sprintf("%s\nreload_interval: 20ms\nhaproxy: {binary: %q}\n", config, testbed.HAProxy(t)))
	i.Env = []string{"KUBECONFIG=" + k.KubeconfigOf(t, name, name)}
	k.Do(t, "PATCH", i.at("services/"+name+"/status"), `{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}]}}}`)
	return i
}

// helm returns the command that renders a release. Each value is "key=value", or the path of a file of values.
func helm(name string, values ...string) []string {
	command := []string{"helm", "template", name, testbed.Root("deploy/chart"), "--namespace", name, "--kube-version", "1.30.0"}
	for _, value := range append(values, "className="+name, "controller=example.com/"+name) {
		command = append(command, map[bool]string{true: "--set", false: "--values"}[strings.Contains(value, "=")], value)
	}
	return command
}

// asIPv6 gives a socket on loopback that sees its IPv4 clients as one on [::] does.
func asIPv6(address string) string { return "[::ffff:" + strings.Replace(address, ":", "]:", 1) }

func (i *install) at(path string) string { return "/api/v1/namespaces/" + i.name + "/" + path }

// serve makes Services with one pod each, which answers with the Service's name.
func (i *install) serve(names ...string) {
	for _, name := range names {
		i.k.Apply(i.T, testbed.ServiceOf(i.name, name, "", testbed.Pod(i.T, name)))
	}
}

// serveAs makes a Service whose pod is a server of the test's own. It has TLS if the server has a config for that.
func (i *install) serveAs(name, appProtocol string, server *http.Server) {
	pod := testbed.Pod(i.T, name)
	pod.Kill()
	listener, err := new(net.ListenConfig).Listen(i.T.Context(), "tcp", pod.Address)
	require.NoError(i.T, err)
	if server.TLSConfig != nil {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	server.ErrorLog = testbed.Discard
	go func() { _ = server.Serve(listener) }()
	i.T.Cleanup(func() { _ = server.Close() })
	i.k.Apply(i.T, strings.Replace(testbed.ServiceOf(i.name, name, "", pod), "port: 80}", "port: 80, appProtocol: "+appProtocol+"}", 1))
}

// ingress takes annotations in which "~" stands for ingress-nginx's prefix.
func (i *install) ingress(name, annotations, spec string) {
	i.k.Apply(i.T, testbed.IngressOf(i.name, name, i.name, strings.ReplaceAll(annotations, "~", "nginx.ingress.kubernetes.io/"), spec))
}

func (i *install) secret(name string, pairs ...string) {
	data := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		data[pair[0]] = pair[1]
	}
	text, _ := json.Marshal(data)
	i.k.Apply(i.T, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s}, stringData: %s}", i.name, name, text))
}

// awaitAddress waits until an Ingress is live, as its status says.
func (i *install) awaitAddress(name string) {
	i.T.Helper()
	path := "/apis/networking.k8s.io/v1/namespaces/" + i.name + "/ingresses/" + name
	testbed.Eventually(i.T, name+" has an address", func() bool { return strings.Contains(i.k.Do(i.T, "GET", path, ""), "192.0.2.9") })
}

func (i *install) awaitEvents(texts ...string) {
	i.T.Helper()
	for _, text := range texts {
		testbed.Eventually(i.T, "an Event says "+text, func() bool { return strings.Contains(i.k.Do(i.T, "GET", i.at("events"), ""), text) })
	}
}

// overTLS sends a request to the HTTPS port.
func (i *install) overTLS(config *tls.Config, r traffic.Request) (traffic.Response, error) {
	conn := traffic.Conn{Dial: func() (net.Conn, error) {
		return (&tls.Dialer{Config: config}).DialContext(i.T.Context(), "tcp", i.secure)
	}}
	defer conn.Close()
	return conn.Do(r)
}

func ruled(list ...string) string { return "rules: [" + strings.Join(list, ", ") + "]" }

func TestTheChart(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "helm")
	assert.Equal(t, testbed.Read(t, testbed.Root("deploy/kubernetes.yaml")), testbed.Command(t, testbed.Root("scripts/manifests"))+"\n",
		`run "make manifests"`)
	k := testbed.StartKubernetes(t)
	t.Run("unlabelled", func(t *testing.T) { migrateFindsAConfigMapByItsName(t, k) })
	t.Run("manifests", func(t *testing.T) { theManifestsServeIngresses(newInstall(t, k, "lbctl")) })
	t.Run("inplace", func(t *testing.T) { theValuesThatMigratePrintsReplaceNginx(t, k) })
	t.Run("values", func(t *testing.T) { everyValueGivesObjectsThatKubernetesTakes(t, k) })
	t.Run("tenants", func(t *testing.T) { tenantsAreKeptApart(t, k) })
	for name, test := range map[string]func(*install){"answers": nginxAnswers, "access": nginxAccess, "secure": nginxTLS} {
		t.Run(name, func(t *testing.T) {
			test(newInstall(t, k, name, "nginxDefaults=true", "passthrough=true", "namespaces={"+name+"}"))
		})
	}
}

func theManifestsServeIngresses(i *install) {
	t, rule := i.T, testbed.Rule
	i.serve("shop", "fallback")
	i.k.Apply(t, testbed.ServiceOf(i.name, "many", "", testbed.Pod(t, "a"), testbed.Pod(t, "b"), testbed.Pod(t, "c")))
	h2c := &http.Server{Handler: http.HandlerFunc(describe), Protocols: new(http.Protocols), ReadHeaderTimeout: testbed.Patience}
	h2c.Protocols.SetUnencryptedHTTP2(true)
	i.serveAs("h2c", "kubernetes.io/h2c", h2c)
	cert := testbed.NewCert(t, "shop", "shop.test")
	i.secret("tls", "tls.crt", cert.Chain, "tls.key", cert.Key)
	const private = "lbctl.allow: 10.0.0.0/8"
	i.ingress("shop", "", "tls: [{hosts: [shop.test], secretName: tls}], "+ruled(
		rule("shop.test", "Prefix / shop"), rule("many.test", "Prefix / many"), rule("h2c.test", "Prefix / h2c"), rule("glob.test", "Prefix / shop")))
	i.ingress("by-name", private, strings.Replace(ruled(rule("shop.test", "Prefix /admin shop")), "number: 80", "name: http", 1))
	i.ingress("patterns", private, ruled(rule("shop.test", "ImplementationSpecific /ops(/|$)(.*) shop"), rule("glob.test", "ImplementationSpecific /in/* shop")))
	i.ingress("default", "", "defaultBackend: {service: {name: fallback, port: {number: 80}}}")
	i.Start().Run(0, "check")
	i.awaitAddress("default")

	for path, want := range map[string]string{"/": "shop", "/admin": "403", "//admin": "403", "/ops": "403", "/ops/x": "403", "/opsx": "shop"} {
		assert.Equal(t, want, i.Who("shop.test", path), path)
	}
	assert.Equal(t, "403", i.Who("glob.test", "/in/x"))
	i.awaitEvents("it is read as a pattern", "it is read as the prefix /in")
	assert.Equal(t, map[string]int{"a": 3, "b": 3, "c": 3}, i.Spread("many.test", 9))
	assert.Equal(t, "HTTP/2.0 h2c.test /", i.Who("h2c.test", "/"))

	plain := i.Do(traffic.Request{Host: "other.test", Path: "/any/dump", Body: "x", Header: []string{"User-Agent: test"}})
	assert.Equal(t, "lbctl", plain.Header.Get("Server"))
	assert.Contains(t, plain.Body, "POST /any/dump HTTP/1.1\r\nHost: other.test\r\n")
	assert.Contains(t, plain.Body, "User-Agent: test")
	secure, err := i.overTLS(trusting(t, cert, "shop.test"), traffic.Request{Host: "shop.test"})
	require.NoError(t, err)
	assert.Equal(t, "shop", secure.Body)
	assert.Empty(t, i.Status().Problems)
}

func describe(w http.ResponseWriter, r *http.Request) {
	_, _ = fmt.Fprint(w, r.Proto, " ", r.Host, " ", r.RequestURI)
}

func trusting(t testing.TB, cert testbed.Cert, host string) *tls.Config {
	config := &tls.Config{ServerName: host, RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	require.True(t, config.RootCAs.AppendCertsFromPEM([]byte(cert.Chain)))
	return config
}

func tenantsAreKeptApart(t *testing.T, k *testbed.Kubernetes) {
	k.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: second}}")
	i, rule := newInstall(t, k, "first", "namespaces={second}"), testbed.Rule
	i.serve("shop", "fallback")
	k.Apply(t, testbed.ServiceOf("second", "blog", "", testbed.Pod(t, "blog")))
	i.ingress("shop", "", "defaultBackend: {service: {name: fallback, port: {number: 80}}}, "+ruled(rule("shop.test", "Prefix /shop shop")))
	k.Apply(t, testbed.IngressOf("second", "blog", i.name, "", ruled(rule("blog.test", "Prefix /blog blog"), rule("shop.test", "Prefix /login blog"))))
	i.Start()
	i.awaitAddress("shop")

	got := []string{i.Who("shop.test", "/shop"), i.Who("shop.test", "/login"), i.Who("blog.test", "/blog"), i.Who("blog.test", "/other")}
	assert.Equal(t, []string{"shop", "fallback", "blog", "404"}, got)
	assert.Contains(t, fmt.Sprint(i.Status().Problems), "the host shop.test belongs to the namespace first")
}
