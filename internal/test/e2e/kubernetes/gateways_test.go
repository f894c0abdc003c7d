package kubernetes_test

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/kubernetes"
)

// This file has what the official suite, in the module conformance, leaves out.

const gatewayAPI = "gateway.networking.k8s.io/v1"

func (s space) gateway(name, class, listeners string) {
	s.k.Apply(s.T, fmt.Sprintf("{apiVersion: %s, kind: Gateway, metadata: {namespace: %s, name: %s}, spec: {gatewayClassName: %s, listeners: [%s]}}",
		gatewayAPI, s.name, name, class, listeners))
}

func (s space) httpRoute(name, parent, annotations, spec string) {
	s.k.Apply(s.T, fmt.Sprintf("{apiVersion: %s, kind: HTTPRoute, metadata: {namespace: %s, name: %s, annotations: {%s}}, spec: {parentRefs: [{name: %s}], %s}}",
		gatewayAPI, s.name, name, annotations, parent, spec))
}

func (s space) gatewayClass(name string) {
	s.k.Apply(s.T, fmt.Sprintf("{apiVersion: %s, kind: GatewayClass, metadata: {name: %s}, spec: {controllerName: example.com/%[2]s}}", gatewayAPI, name))
}

const (
	toShop       = "backendRefs: [{name: shop, port: 80}]"
	isProgrammed = `"reason":"Programmed","status":"True","type":"Programmed"`
)

func gatewaysComeLater(s space) {
	s.k.Apply(s.T, testbed.ServiceOf(s.name, "shop", "lbctl.health.path: /healthz", testbed.Pod(s.T, "shop")))
	s.serve("blog")
	s.ingress("blog", s.name, "", "rules: ["+rule("blog.test", "Prefix / blog")+"]")
	ip := testbed.IP()
	options := s.options(s.name)
	options.PublishAddress = []string{ip}
	b := testbed.Run(s.T, lb.Config{
		Listeners: []lb.Listener{{Name: "web", Bind: ip + ":80"}}, HAProxy: lb.HAProxy{KeepRunning: true},
		Sources: []lb.Source{kubernetes.New("cluster", options)},
	})
	awaitAnswer(b, "blog.test", "/", "blog")
	assert.Empty(s, b.Status().Problems)

	s.k.InstallGatewayAPI(s.T, "standard")
	s.gatewayClass(s.name)
	s.gateway("first", s.name, "{name: a, port: 80, protocol: HTTP}")
	s.httpRoute("shop", "first", "", "hostnames: [shop.test, blog.test], rules: [{"+toShop+"}]")
	s.await(gatewayAPI+"/httproutes/shop", true, "Dropped Rule: its route blog.test/ on web belongs to the service gateways.blog.80")
	awaitAnswer(b, "shop.test", "/", "shop")
	assert.Equal(s, "blog", b.Who("blog.test", "/"), "the Ingress is older")
	assert.Contains(s, s.get(gatewayAPI+"/gateways/first"), `"value":"`+ip+`"`)

	s.gateway("second", s.name, "{name: a, port: 80, protocol: HTTP}, {name: b, port: 80, protocol: HTTP, hostname: own.test}")
	s.await(gatewayAPI+"/gateways/second", true, "the listener a of the Gateway gateways/first has the same address, port and hostname")
	assert.Contains(s, fmt.Sprint(b.Status().Problems), "has the same address, port and hostname")

	taken, err := new(net.ListenConfig).Listen(s.Context(), "tcp", ip+":81")
	require.NoError(s, err)
	s.gateway("third", s.name, "{name: a, port: 81, protocol: HTTP}")
	s.httpRoute("open", "third", "", "rules: [{"+toShop+"}, {matches: [{path: {value: /odd}}], "+toShop+
		", filters: [{type: ExtensionRef, extensionRef: {group: a.test, kind: Auth, name: x}}]}]")
	s.httpRoute("guarded", "third", "lbctl.allow: 10.0.0.0/8", "rules: [{matches: [{path: {value: /admin}}], timeouts: {request: 5s}, "+toShop+"}]")
	s.await(gatewayAPI+"/gateways/third", true, "PortUnavailable")
	assert.NotContains(s, s.get(gatewayAPI+"/gateways/third"), isProgrammed)
	require.NoError(s, taken.Close())
	s.await(gatewayAPI+"/gateways/third", true, isProgrammed)

	s.ingress("sly", s.name, "lbctl.listener: gw_81", "rules: ["+rule("sly.test", "Prefix / blog")+"]")
	s.awaitEvent("there is no listener")
	third := testbed.Front{T: s.T, Address: ip + ":81"}
	verify := func() {
		for path, want := range map[string]string{"/": "shop", "/odd": "500", "/admin": "403", "/x/../admin": "403"} {
			assert.Equal(s, want, third.Who("sly.test", path), path)
		}
		assert.Equal(s, "shop", third.Who("blog.test", "/"), "no Ingress is on a Gateway's own listener")
	}
	verify()
	require.NoError(s, b.Reload(s.Context()))
	verify()
	b.Stop()
	verify()
	b = testbed.Run(s.T, b.Config)
	testbed.Eventually(s.T, "it has synced", func() bool { return !b.Status().Sources[0].LastSync.IsZero() })
	b.Settle()
	verify()
	assert.Zero(s, b.Status().HAProxy.Reloads)

	eachGatewayKeepsItsAddress(s.namespace("pooled"))
}

func eachGatewayKeepsItsAddress(s space) {
	options := s.options(s.name)
	options.GatewayAddresses = []netip.Prefix{netip.MustParsePrefix("127.80.0.2/31")}
	b := s.run(options)
	s.gatewayClass(s.name)
	addressOf := func(name string) string {
		s.await(gatewayAPI+"/gateways/"+name, true, isProgrammed)
		return regexp.MustCompile(`127\.80\.0\.\d`).FindString(s.get(gatewayAPI + "/gateways/" + name))
	}
	for _, name := range []string{"a", "b", "c"} {
		s.gateway(name, s.name, "{name: a, port: 80, protocol: HTTP}")
	}
	assert.Equal(s, []string{"127.80.0.2", "127.80.0.3"}, []string{addressOf("a"), addressOf("b")})
	s.await(gatewayAPI+"/gateways/c", true, "every address of gateway_addresses is taken")
	s.k.Apply(s.T, fmt.Sprintf("{apiVersion: %s, kind: Gateway, metadata: {namespace: %s, name: d}, spec: {gatewayClassName: %[2]s, addresses: [{value: 127.80.0.3}], listeners: [%s]}}",
		gatewayAPI, s.name, plainListener))
	s.await(gatewayAPI+"/gateways/d", true, "an older Gateway has 127.80.0.3")

	b.Stop()
	s.k.Do(s.T, "DELETE", "/apis/"+gatewayAPI+"/namespaces/pooled/gateways/a", "")
	s.run(options)
	assert.Equal(s, []string{"127.80.0.2", "127.80.0.3"}, []string{addressOf("c"), addressOf("b")})
	assert.Equal(s, "404", testbed.Front{T: s.T, Address: "127.80.0.2:80"}.Who("", "/"))
}

// aRouteRetries needs the experimental channel, and the official suite has no test of it.
func aRouteRetries(s space) {
	good, bad := testbed.Pod(s.T, "good"), testbed.Pod(s.T, "bad")
	s.k.Apply(s.T, testbed.ServiceOf(s.name, "shop", "lbctl.eject: 'false'", good, bad))
	ip := testbed.IP()
	options := s.options(s.name)
	options.PublishAddress = []string{ip}
	s.k.InstallGatewayAPI(s.T, "experimental")
	s.gatewayClass(s.name)
	s.gateway("web", s.name, "{name: a, port: 8098, protocol: HTTP}")
	s.httpRoute("plain", "web", "", "hostnames: [plain.test], rules: [{"+toShop+"}]")
	s.httpRoute("codes", "web", "", "hostnames: [codes.test], rules: [{retry: {codes: [500], attempts: 2}, "+toShop+"}]")
	s.httpRoute("slow", "web", "", "hostnames: [slow.test], rules: [{retry: {}, timeouts: {backendRequest: 1s}, "+toShop+"}]")
	b := testbed.Run(s.T, lb.Config{
		Listeners: []lb.Listener{{Name: "web", Bind: ip + ":8098"}}, Sources: []lb.Source{kubernetes.New("cluster", options)},
	})
	for _, host := range []string{"plain.test", "codes.test", "slow.test"} {
		awaitAnswer(b, host, "/", "bad")
		awaitAnswer(b, host, "/", "good")
	}
	b.Settle()

	bad.Broken.Store(true)
	assert.Positive(s, b.Spread("plain.test", 6)["500"])
	assert.Equal(s, map[string]int{"good": 6}, b.Spread("codes.test", 6))

	bad.Broken.Store(false)
	bad.Delay.Store(int64(time.Minute))
	asked := bad.Served.Load()
	assert.Equal(s, map[string]int{"good": 2}, b.Spread("slow.test", 2))
	assert.Greater(s, bad.Served.Load(), asked)

	bad.Kill()
	assert.Equal(s, map[string]int{"good": 6}, b.Spread("codes.test", 6))
}

func replicasAgreeOnCookies(s space) {
	const sticky = "lbctl.sticky.cookie: c, lbctl.service: own, lbctl.host: service.test"
	s.k.Apply(s.T, testbed.ServiceOf(s.name, "shop", sticky, testbed.Pod(s.T, "a"), testbed.Pod(s.T, "b")))
	s.ingress("shop", s.name, "", "rules: ["+rule("ingress.test", "Prefix / shop")+"]")
	s.gatewayClass(s.name)
	s.gateway("web", s.name, "{name: a, port: 8097, protocol: HTTP}")
	s.httpRoute("shop", "web", "", "hostnames: [route.test], rules: [{"+toShop+"}]")
	replica := func() *testbed.Balancer {
		listeners := []lb.Listener{{Name: "web", Bind: testbed.IP() + ":8097"}}
		return testbed.Run(s.T, lb.Config{Listeners: listeners, Sources: []lb.Source{kubernetes.New("cluster", s.options(s.name))}})
	}
	one, two := replica(), replica()
	for _, host := range []string{"service.test", "ingress.test", "route.test"} {
		awaitAnswer(one, host, "/", "a")
		awaitAnswer(two, host, "/", "a")
		awaitAnswer(two, host, "/", "b")
		first := one.Do(traffic.Request{Host: host})
		cookie, _, _ := strings.Cut(first.Header.Get("Set-Cookie"), ";")
		for range 4 {
			assert.Equal(s, first.Body, two.Do(traffic.Request{Host: host, Header: []string{"Cookie: " + cookie}}).Body, host)
		}
	}

	s.Log("The explanation of a URL has what was left out of its host.")
	s.ingress("lost", s.name, "", "tls: [{hosts: [ingress.test], secretName: lost}], rules: ["+rule("ingress.test", "Prefix /lost shop")+"]")
	testbed.Eventually(s.T, "it names the Secret", func() bool {
		why, _ := one.Explain(s.Context(), "http://ingress.test/")
		return strings.Contains(fmt.Sprint(why), "the Secret lost, for ingress.test: it does not exist")
	})
	why, err := one.Explain(s.Context(), "http://service.test/")
	require.NoError(s, err)
	assert.NotContains(s, fmt.Sprint(why), "Secret")
}
