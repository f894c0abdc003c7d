package kubernetes_test

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/kubernetes"
)

// This file has what Ingresses, Gateways and Services do to each other. Objects that are made
// within a second go by their names, so the older namespace of each test also sorts first.

// An edge has the config's listeners on ports 80 and 443, and on 444 one that passes TLS through.
type edge struct {
	*testbed.Balancer
	ip string
}

// neighbours returns two namespaces with a Service "shop" each, whose pods answer "old" and "new", and the edge that serves both.
func neighbours(s space, tieHosts bool) (old, newer space, e edge) {
	old, newer = s, s.namespace(s.name+"2")
	s.k.Apply(s.T, testbed.ServiceOf(old.name, "shop", "", testbed.Pod(s.T, "old")))
	s.k.Apply(s.T, testbed.ServiceOf(newer.name, "shop", "", testbed.Pod(s.T, "new")))
	s.gatewayClass(s.name)
	e.ip = testbed.IP()
	options := s.options(old.name, newer.name)
	options.PublishAddress, options.TieHosts = []string{e.ip}, tieHosts
	e.Balancer = testbed.Run(s.T, lb.Config{
		Listeners: []lb.Listener{
			{Name: "web", Bind: e.ip + ":80"}, {Name: "secure", Bind: e.ip + ":443", Protocol: lb.HTTPS}, {Name: "tls", Bind: e.ip + ":444", Protocol: lb.SNI},
		},
		Sources: []lb.Source{kubernetes.New("cluster", options)},
	})
	return old, newer, e
}

// overTLS returns the label of the certificate for a host, and the status or the body that it answers with.
func (e edge) overTLS(port, host string) string {
	conn, err := (&tls.Dialer{Config: testbed.AnyCert(host)}).DialContext(e.T.Context(), "tcp", e.ip+":"+port)
	if err != nil {
		return "closed"
	}
	client := traffic.Conn{Dial: func() (net.Conn, error) { return conn, nil }}
	defer client.Close()
	label := conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName //nolint:forcetypeassert // the dialer's own type
	response, _ := client.Do(traffic.Request{Host: host})
	if response.Status != 200 {
		response.Body = fmt.Sprint(response.Status)
	}
	return label + " " + response.Body
}

// await waits until the problems have each text, and the change that brought them is live.
func (e edge) await(texts ...string) {
	e.T.Helper()
	for _, text := range texts {
		testbed.Eventually(e.T, "a problem says "+text, func() bool { return strings.Contains(fmt.Sprint(e.Status().Problems), text) })
	}
	_ = e.Wait(testbed.Context(e.T), e.Status().Revision)
	e.Settle()
}

func (s space) tlsRoute(name, parent, host string) {
	s.k.Apply(s.T, fmt.Sprintf("{apiVersion: %s, kind: TLSRoute, metadata: {namespace: %s, name: %s}, spec: {parentRefs: [{name: %s}], hostnames: [%q], rules: [{%s}]}}",
		gatewayAPI, s.name, name, parent, host, toShop))
}

const plainListener = "{name: a, port: 80, protocol: HTTP}"

func noObjectIsAWayAroundAnother(s space) {
	_, other, e := neighbours(s, false)
	const private = "lbctl.allow: 10.0.0.0/8"
	s.gateway("web", s.name, plainListener)
	s.ingress("admin", s.name, private, "rules: ["+rule("mixed.test", "Prefix /admin shop")+", "+rule("own.test", "Prefix /admin shop")+"]")
	s.serve("idle")
	s.httpRoute("mixed", "web", "", "hostnames: [mixed.test], rules: [{backendRefs: [{name: idle, port: 80}, {name: shop, port: 80}]}]")
	s.k.Apply(s.T, testbed.ServiceOf(s.name, "shop", "lbctl.service: own, lbctl.host: own.test", testbed.Pod(s.T, "old")))

	other.gateway("web", s.name, "{name: a, port: 80, protocol: HTTP, hostname: '*.other.test'}")
	other.httpRoute("open", "web", "", "rules: [{"+toShop+"}]")
	other.httpRoute("unread", "web", private, "rules: [{matches: [{path: {type: RegularExpression, value: '/ops(?!/pub).*'}}], "+toShop+"}]")
	other.httpRoute("unfollowed", "web", "", "rules: [{matches: [{path: {value: /admin}}], "+toShop+
		", filters: [{type: ExtensionRef, extensionRef: {group: a.test, kind: Auth, name: x}}]}]")

	s.k.Apply(s.T, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: staff}, stringData: {ca.crt: %q}}", s.name, testbed.NewCert(s.T, "ca").Chain))
	s.ingress("staff", s.name, "nginx.ingress.kubernetes.io/auth-tls-secret: staff", "rules: ["+rule("staff.test", "Prefix / shop")+"]")
	s.k.Apply(s.T, testbed.ServiceOf(s.name, "api", "lbctl.service: api, lbctl.host: staff.test, lbctl.path: /api", testbed.Pod(s.T, "api")))
	s.await(ingresses+"staff", true, e.ip)
	s.httpRoute("staff", "web", "", "hostnames: [staff.test], rules: [{matches: [{path: {value: /more}}], "+toShop+"}]")
	e.await("ExtensionRef is not supported", "unread", "an Ingress restricts the whole host staff.test")
	e.Await(lb.Serving, s.name+".api/api:u-api")

	assert.ElementsMatch(s, []string{"idle", "old"}, slices.Collect(maps.Keys(e.Spread("mixed.test", 40))))
	for host, paths := range map[string]map[string]string{
		"mixed.test":   {"/admin": "403", "//admin": "403"},
		"own.test":     {"/": "old", "/admin": "403", "/x/../admin": "403"},
		"a.other.test": {"/": "new", "/admin": "500", "//admin": "403", "/ops/x": "500"},
		"staff.test":   {"/api": "308", "/more": "308"},
	} {
		for path, want := range paths {
			assert.Equal(s, want, e.Who(host, path), host+path)
		}
	}
}

func aNewGatewayTakesNothing(s space) {
	_, newer, e := neighbours(s, false)
	const secured = "protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: %s}]}"
	s.secret("tls", testbed.NewCert(s.T, "first", "blog.test", "*.a.test"))
	newer.secret("tls", testbed.CertSpec{Label: "later", Hosts: []string{"blog.test"}, Ends: 9 * time.Hour}.Issue(s.T))
	s.ingress("blog", s.name, "lbctl.share_hosts: '*'", "defaultBackend: {service: {name: shop, port: {number: 80}}}, tls: [{hosts: [blog.test], secretName: tls}], rules: ["+rule("blog.test", "Prefix / shop")+"]")
	s.gateway("a-broken", s.name, "{name: a, protocol: HTTPS, port: 80, tls: {certificateRefs: [{name: gone}]}}")
	s.gateway("web", s.name, plainListener+
		", {name: all, hostname: '*.a.test', allowedRoutes: {namespaces: {from: All}}, "+fmt.Sprintf(secured, "tls")+"}"+
		", {name: admin, hostname: admin.a.test, "+fmt.Sprintf(secured, "gone")+"}")
	s.httpRoute("shop", "web", "lbctl.share_hosts: '*'", "hostnames: [shop.test], rules: [{"+toShop+"}]")

	newer.gateway("web", s.name, "{name: a, port: 80, protocol: HTTP, hostname: shop.test}, {name: b, port: 80, protocol: HTTP, hostname: new.test}"+
		", {name: c, hostname: blog.test, "+fmt.Sprintf(secured, "tls")+"}, {name: d, port: 444, protocol: TLS, tls: {mode: Passthrough}}")
	newer.httpRoute("shop", "web", "", "hostnames: [shop.test], rules: [{"+toShop+"}]")
	newer.httpRoute("own", "web", "", "hostnames: [new.test], rules: [{matches: [{path: {value: /own}}], "+toShop+"}]")
	newer.httpRoute("guest", "web, namespace: "+s.name, "", "hostnames: [admin.a.test, b.a.test], rules: [{"+toShop+"}]")
	newer.tlsRoute("wild", "web", "*.test")
	newer.await(gatewayAPI+"/httproutes/guest", true, "Accepted")
	e.await("an older route of the Gateway "+s.name+"/web has shop.test/", "the certificate for blog.test comes from the Ingress", "belongs to the namespace "+s.name)

	assert.Equal(s, []string{"old", "new", "404"}, []string{e.Who("shop.test", "/"), e.Who("new.test", "/own"), e.Who("new.test", "/other")})
	assert.Equal(s, "first old", e.overTLS("443", "blog.test"))
	assert.Equal(s, "first new", e.overTLS("443", "b.a.test"))
	assert.Equal(s, "first 404", e.overTLS("443", "admin.a.test"))
	assert.NotContains(s, fmt.Sprint(e.Routes()), "{tls ")
}

func aHostStaysWithWhoeverHadItFirst(s space) {
	_, newer, e := neighbours(s, true)
	s.ingress("early", s.name, "", "defaultBackend: {service: {name: shop, port: {number: 80}}}, rules: ["+rule("early.test", "Prefix / shop")+"]")
	s.gateway("web", s.name, "{name: a, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}")
	newer.httpRoute("any", "web, namespace: "+s.name, "", "rules: [{"+toShop+"}]")
	newer.await(gatewayAPI+"/httproutes/any", true, "Accepted")
	assert.Equal(s, "new", e.Who("nobody.test", "/"), "the default backend of an Ingress with hosts yields")
	newer.ingress("shop", s.name, "", "rules: ["+rule("shop.test", "Prefix / shop")+"]")
	space{T: s.T, k: s.k, name: "lbctl"}.await("coordination.k8s.io/v1/leases", true, `\"shop.test\":\"`+newer.name)

	s.ingress("early", s.name, "", "rules: ["+rule("shop.test", "Prefix /x shop")+"]")
	s.httpRoute("login", "web", "", "hostnames: [shop.test], rules: [{matches: [{path: {value: /login}}], "+toShop+"}]")
	s.await(gatewayAPI+"/httproutes/login", true, "the host shop.test belongs to the namespace "+newer.name)
	e.Stop()
	e.Config.StateDir = "" // a new replica
	e.Balancer = testbed.Run(s.T, e.Config)
	e.await("ingress " + s.name + "/early")
	assert.Equal(s, []string{"new", "new", "new"}, []string{e.Who("shop.test", "/"), e.Who("shop.test", "/x"), e.Who("shop.test", "/login")})

	s.k.Do(s.T, "DELETE", "/apis/networking.k8s.io/v1/namespaces/"+newer.name+"/ingresses/shop", "")
	awaitAnswer(e.Balancer, "shop.test", "/x", "old")
}

func aPolicyCoversATerminatedStream(s space) {
	_, _, e := neighbours(s, false)
	cert := testbed.NewCert(s.T, "edge", "stream.test")
	s.secret("tls", cert)
	s.gateway("web", s.name, "{name: a, port: 445, protocol: TLS, tls: {mode: Terminate, certificateRefs: [{name: tls}]}}")
	s.tlsRoute("stream", "web", "stream.test")
	testbed.Eventually(s.T, "it is served", func() bool { return e.overTLS("445", "stream.test") == "edge old" })
	s.k.Apply(s.T, fmt.Sprintf(`{apiVersion: %s, kind: BackendTLSPolicy, metadata: {namespace: %s, name: shop},
  spec: {targetRefs: [{group: "", kind: Service, name: shop}], validation: {hostname: shop.test, wellKnownCACertificates: System}}}`, gatewayAPI, s.name))
	s.await(gatewayAPI+"/backendtlspolicies/shop", true, "Accepted")
	require.Equal(s, "edge 0", e.overTLS("445", "stream.test"), "the pod speaks no TLS")
}

func statusIsWrittenWithNoLease(s space) {
	s.serve("shop")
	s.ingress("shop", s.name, "", "rules: ["+rule("", "Prefix / shop")+"]")
	options := s.options(s.name)
	options.Kubeconfig, options.LeaseNamespace = s.k.AdminConfig, "nowhere"
	s.run(options)
	s.await(ingresses+"shop", true, "192.0.2.1")
}

func aLaterNamespaceGetsNothingOfAHostUntilItIsShared(s space) {
	_, newer, e := neighbours(s, false)
	shop := "rules: [" + rule("shop.test", "Prefix /shop shop") + "]"
	s.ingress("shop", s.name, "", shop)
	s.ingress("wide", s.name, "", "rules: ["+rule("", "Prefix /wide shop")+"]")
	newer.ingress("shop", s.name, "", "rules: ["+rule("shop.test", "ImplementationSpecific /.* shop")+"]")
	newer.ingress("wide", s.name, "", "rules: ["+rule("", "Prefix / shop", "Prefix /more shop")+"]")
	e.await("the host shop.test belongs to the namespace " + s.name + ", which can share it")
	awaitAnswer(e.Balancer, "other.test", "/", "new")
	for path, want := range map[string]string{"/shop": "old", "/wide": "old", "/": "404", "/more": "404"} {
		assert.Equal(s, want, e.Who("shop.test", path), path)
	}

	s.ingress("shop", s.name, "lbctl.share_hosts: 'other, "+newer.name+"'", shop)
	awaitAnswer(e.Balancer, "shop.test", "/", "new")
	assert.Empty(s, e.Status().Problems)
	s.ingress("shop", s.name, "", shop)
	awaitAnswer(e.Balancer, "shop.test", "/", "404")
}

func thousandsOfHostsAreRecorded(s space) {
	host := func(i int) string { return fmt.Sprintf("h%04d.%s.%[2]s.test", i, strings.Repeat("x", 60)) }
	rules := make([]string, 2500) // their record is larger than a Lease may be
	for i := range rules {
		rules[i] = "{host: " + host(i) + "}"
	}
	s.ingress("many", s.name, "", "rules: ["+strings.Join(rules, ", ")+"]")
	b := s.run(s.options(s.name))
	record := space{T: s.T, k: s.k, name: "lbctl"}
	const leases = "coordination.k8s.io/v1/leases"
	record.await(leases, true, host(0))
	record.await(leases, true, host(len(rules)-1))
	assert.Empty(s, b.Status().Problems)
	s.ingress("many", s.name, "", "rules: ["+rules[0]+"]")
	record.await(leases, false, host(len(rules)-1))
}
