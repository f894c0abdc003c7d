package kubernetes_test

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/kubernetes"
)

func TestMain(m *testing.M) {
	testbed.Isolate()
	goleak.VerifyTestMain(m)
}

// A space is one test's namespace in the shared cluster. Its name is also the test's ingress class.
type space struct {
	*testing.T
	k    *testbed.Kubernetes
	name string
}

func (s space) namespace(name string) space {
	s.name = name
	s.k.Apply(s.T, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}")
	return s
}

func (s space) options(namespaces ...string) kubernetes.Options {
	return kubernetes.Options{
		Kubeconfig: s.k.Kubeconfig, Namespaces: namespaces, IngressClass: s.name, Controller: "example.com/" + s.name,
		PublishAddress: []string{"192.0.2.1", "lb.example.com"}, LeaseNamespace: "lbctl",
	}
}

func (s space) source(name string, namespaces ...string) lb.Source {
	return kubernetes.New(name, s.options(namespaces...))
}

func (s space) run(o kubernetes.Options) *testbed.Balancer {
	return testbed.Run(s.T, lb.Config{Sources: []lb.Source{kubernetes.New("cluster", o)}})
}

// await waits until the object at a path of the API has some text, or with has false until it lacks it.
func (s space) await(path string, has bool, text string) {
	s.Helper()
	testbed.Eventually(s.T, fmt.Sprintf("%s has %s: %t", path, text, has), func() bool { return strings.Contains(s.get(path), text) == has })
}

// get takes "GROUP/VERSION/RESOURCE/NAME", or "v1/RESOURCE/NAME", in the namespace.
func (s space) get(path string) string {
	group, rest, _ := strings.Cut(path, "v1/")
	root := map[bool]string{true: "/api/", false: "/apis/"}[group == ""]
	return s.k.Do(s.T, "GET", root+group+"v1/namespaces/"+s.name+"/"+rest, "")
}

func (s space) balancer() *testbed.Balancer {
	return s.run(s.options(s.name))
}

// serve makes a Service with one pod, which answers with the Service's name.
func (s space) serve(name string) {
	s.k.Apply(s.T, testbed.ServiceOf(s.name, name, "", testbed.Pod(s.T, name)))
}

func (s space) ingress(name, class, annotations, spec string) {
	s.k.Apply(s.T, testbed.IngressOf(s.name, name, class, annotations, spec))
}

func (s space) secret(name string, cert testbed.Cert) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	s.k.Apply(s.T, fmt.Sprintf("{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {namespace: %s, name: %s}, data: {tls.crt: %q, tls.key: %q}}",
		s.name, name, encode(cert.Chain), encode(cert.Key)))
}

func (s space) awaitEvent(text string) {
	s.Helper()
	s.await("v1/events", true, text)
}

var rule = testbed.Rule

func awaitAnswer(b *testbed.Balancer, host, path, who string) {
	b.T.Helper()
	testbed.Eventually(b.T, host+path+" goes to "+who, func() bool { return b.Who(host, path) == who })
}

// TestCluster runs the source as lbctl's service account, under the RBAC of the manifests.
func TestCluster(t *testing.T) {
	k := testbed.StartKubernetes(t)
	t.Run("together", func(t *testing.T) {
		for name, test := range map[string]func(space){
			"matching": theMatchingTables, "rolling": aRollingUpdate, "tenants": aBadTenantDisturbsNoOther, "annotated": annotatedServices, "backends": anEmbeddersOwnRoutes,
			"classes": classesAndTheirStatus, "leader": oneReplicaWritesStatus, "gated": theGateOpensWhenEveryReplicaServes, "problems": anEmbedderHearsOfProblems,
			"older": theOlderServiceKeepsItsRoute, "inplace": anotherControllersClassIsServedBesideItAndThenInItsPlace, "zones": podsInOtherZonesAreBackups,
		} {
			t.Run(name, func(t *testing.T) { t.Parallel(); test(space{T: t, k: k}.namespace(name)) })
		}
	})
	// This runs alone, since the classes and Leases of its neighbours would lead to plans.
	t.Run("others", func(t *testing.T) { objectsThatAreNotOursLeadToNoPlan(space{T: t, k: k}.namespace("others")) })
	t.Run("gateways", func(t *testing.T) { gatewaysComeLater(space{T: t, k: k}.namespace("gateways")) })
	t.Run("neighbours", func(t *testing.T) {
		for name, test := range map[string]func(space){
			"around": noObjectIsAWayAroundAnother, "newcomer": aNewGatewayTakesNothing, "tied": aHostStaysWithWhoeverHadItFirst,
			"stream": aPolicyCoversATerminatedStream, "leaseless": statusIsWrittenWithNoLease,
			"shared": aLaterNamespaceGetsNothingOfAHostUntilItIsShared, "many": thousandsOfHostsAreRecorded,
			"idle": aBackendOfWeightZeroServesAndGetsNothing, "cookies": replicasAgreeOnCookies,
		} {
			t.Run(name, func(t *testing.T) { t.Parallel(); test(space{T: t, k: k}.namespace(name)) })
		}
	})
	t.Run("retries", func(t *testing.T) { aRouteRetries(space{T: t, k: k}.namespace("retries")) })
	t.Run("outage", func(t *testing.T) { losingTheServerDropsNoRoute(space{T: t, k: k}.namespace("outage")) })
}

// theMatchingTables has each row of the tables of paths and of hosts in Kubernetes' page on Ingress.
func theMatchingTables(s space) {
	for _, name := range []string{"one", "two", "three", "fallback"} {
		s.serve(name)
	}
	rows := []struct{ paths, request, want string }{
		{"Prefix / one", "/any/path", "one"},
		{"Exact /foo one", "/foo", "one"},
		{"Exact /foo one", "/bar", "fallback"},
		{"Exact /foo one", "/foo/", "fallback"},
		{"Exact /foo/ one", "/foo", "fallback"},
		{"Prefix /foo one", "/foo", "one"}, {"Prefix /foo one", "/foo/", "one"},
		{"Prefix /foo/ one", "/foo", "one"}, {"Prefix /foo/ one", "/foo/", "one"},
		{"Prefix /aaa/bb one", "/aaa/bbb", "fallback"},
		{"Prefix /aaa/bbb one", "/aaa/bbb", "one"},
		{"Prefix /aaa/bbb/ one", "/aaa/bbb", "one"},
		{"Prefix /aaa/bbb one", "/aaa/bbb/", "one"},
		{"Prefix /aaa/bbb one", "/aaa/bbb/ccc", "one"},
		{"Prefix /aaa/bbb one", "/aaa/bbbxyz", "fallback"},
		{"Prefix / one, Prefix /aaa two", "/aaa/ccc", "two"},
		{"Prefix / one, Prefix /aaa two, Prefix /aaa/bbb three", "/aaa/bbb", "three"},
		{"Prefix / one, Prefix /aaa two, Prefix /aaa/bbb three", "/ccc", "one"},
		{"Prefix /aaa one", "/ccc", "fallback"},
		{"Prefix /foo one, Exact /foo two", "/foo", "two"},
		{"ImplementationSpecific /foo one", "/foo/bar", "one"},
	}
	rules := []string{rule("*.foo.com", "Prefix / two")}
	for i, row := range rows {
		rules = append(rules, rule(fmt.Sprintf("row%d.test", i), strings.Split(row.paths, ", ")...))
	}
	s.ingress("foreign", "nginx", "", "rules: ["+rule("foreign.test", "Prefix / one")+"]")
	s.ingress("all", s.name, "", "defaultBackend: {service: {name: fallback, port: {name: http}}}, rules: ["+strings.Join(rules, ", ")+"]")
	b := s.balancer()
	testbed.Eventually(s.T, "the status has the address", func() bool {
		return strings.Contains(s.k.Do(s.T, "GET", "/apis/networking.k8s.io/v1/namespaces/matching/ingresses/all", ""), `"ingress":[{"ip":"192.0.2.1"},{"hostname":"lb.example.com"}]`)
	})
	for i, row := range rows {
		assert.Equal(s, row.want, b.Who(fmt.Sprintf("row%d.test", i), row.request), "%+v", row)
		found, err := b.Explain(s.Context(), fmt.Sprintf("http://row%d.test%s", i, row.request))
		require.NoError(s, err)
		assert.Contains(s, found[1].Service, "."+row.want+".", "as Explain has it: %+v", row)
	}
	for host, want := range map[string]string{"bar.foo.com": "two", "baz.bar.foo.com": "fallback", "foo.com": "fallback", "foreign.test": "fallback"} {
		assert.Equal(s, want, b.Who(host, "/"), host)
	}
	assert.NotContains(s, s.k.Do(s.T, "GET", "/apis/networking.k8s.io/v1/namespaces/matching/ingresses/foreign", ""), "192.0.2.1")
	assert.Empty(s, b.Status().Problems)
}

func aRollingUpdate(s space) {
	testbed.Need(s.T, "kube-controller-manager")
	testbed.Launch(s.T, exec.Command("kube-controller-manager", "--kubeconfig="+s.k.AdminConfig, "--leader-elect=false", "--controllers=endpointslice-controller", "--secure-port=0")) //nolint:noctx // Launch ends it
	s.k.Apply(s.T, `{apiVersion: v1, kind: Node, metadata: {name: node-1}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: rolling, name: shop, annotations: {lbctl.retries: "0"}}, spec: {selector: {app: shop}, ports: [{name: http, port: 80, targetPort: web}]}}`)
	s.ingress("shop", s.name, "", "rules: ["+rule("", "Prefix / shop")+"]")
	b := s.balancer()

	const pods = "/api/v1/namespaces/rolling/pods/"
	await := func(pod *testbed.App, state lb.State) (found lb.EndpointStatus) {
		testbed.Eventually(s.T, pod.Name+" is "+string(state), func() bool {
			all, _ := b.Endpoints(lb.Selector{Service: "rolling.shop.80"})
			found = lb.EndpointStatus{}
			for _, e := range all {
				if strings.HasPrefix(e.ID, pod.Name+":") {
					found = e
				}
			}
			return found.State == state
		})
		return found
	}
	setReady := func(pod *testbed.App, ready string) {
		s.k.Do(s.T, "PATCH", pods+pod.Name+"/status", fmt.Sprintf(`{"status": {"phase": "Running", "podIP": %q, "podIPs": [{"ip": %[1]q}], "conditions": [{"type": "Ready", "status": %q}]}}`, pod.IP(), ready))
	}
	start := func(name string) *testbed.App {
		pod := testbed.Pod(s.T, name)
		pod.Kill()
		s.k.Apply(s.T, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: rolling, name: %s, labels: {app: shop}},
  spec: {nodeName: node-1, containers: [{name: c, image: c, ports: [{name: web, containerPort: 8080}]}]}}`, name))
		setReady(pod, "False")
		await(pod, lb.Starting)
		pod.Start()
		setReady(pod, "True")
		assert.Equal(s, "node-1", await(pod, lb.Serving).Node)
		return pod
	}
	old := []*testbed.App{start("v1-a"), start("v1-b"), start("v1-c")}
	b.AwaitAnswering("v1-a", "v1-b", "v1-c")
	b.Settle()
	reloads := b.Status().HAProxy.Reloads
	stop := b.Load()
	var last *testbed.App
	for _, pod := range old {
		last = start(strings.Replace(pod.Name, "v1", "v2", 1))
		s.k.Do(s.T, "DELETE", pods+pod.Name, "")
		await(pod, lb.Drained) // what a preStop hook's pause is for
		pod.Kill()
		s.k.Do(s.T, "DELETE", pods+pod.Name+"?gracePeriodSeconds=0", "")
		await(pod, "")
	}
	b.AwaitAnswering("v2-a", "v2-b", "v2-c")
	stop()
	b.Settle()
	assert.Equal(s, reloads, b.Status().HAProxy.Reloads)

	setReady(last, "False")
	await(last, lb.Down)
	b.AwaitAnswering("v2-a", "v2-b")
	setReady(last, "True")
	assert.EqualValues(s, 2, await(last, lb.Serving).Generation)
	b.Settle()
	assert.Equal(s, reloads+1, b.Status().HAProxy.Reloads)

	s.k.Do(s.T, "DELETE", pods+last.Name, "")
	await(last, lb.Drained)
	s.k.Do(s.T, "DELETE", pods+"v2-a", "")
	s.k.Do(s.T, "DELETE", pods+"v2-b", "")
	b.AwaitAnswering("v2-a", "v2-b", "v2-c") // nothing else is ready
}

func aBadTenantDisturbsNoOther(good space) {
	bad := good.namespace("trespassers")
	good.serve("shop")
	bad.k.Apply(bad.T, testbed.ServiceOf(bad.name, "shop", "", testbed.Pod(bad.T, "intruder")))
	good.secret("tls", testbed.NewCert(good.T, "first", "shop.test"))
	good.ingress("shop", good.name, "lbctl.response_headers.x-team: shop, lbctl.share_hosts: trespassers", "tls: [{hosts: [shop.test], secretName: tls}], rules: ["+rule("shop.test", "Prefix / shop")+"]")
	secure := testbed.Address()
	b := testbed.Run(good.T, lb.Config{
		Listeners: []lb.Listener{{Name: "web", Bind: testbed.Address()}, {Name: "secure", Bind: secure, Protocol: lb.HTTPS}},
		Sources:   []lb.Source{good.source("cluster", good.name, bad.name)},
	})
	served := func(host string) string {
		conn, err := (&tls.Dialer{Config: testbed.AnyCert(host)}).DialContext(good.Context(), "tcp", secure)
		require.NoError(good, err)
		defer func() { _ = conn.Close() }()
		return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName //nolint:forcetypeassert // the dialer's own type
	}
	awaitAnswer(b, "shop.test", "/", "shop")
	assert.Equal(good, "first", served("shop.test"))
	b.Settle()
	reloads := b.Status().HAProxy.Reloads
	good.secret("tls", testbed.NewCert(good.T, "renewed", "shop.test"))
	testbed.Eventually(good.T, "it is renewed", func() bool { return served("shop.test") == "renewed" })
	assert.Equal(good, reloads, b.Status().HAProxy.Reloads)

	bad.secret("junk", testbed.Cert{Chain: "junk", Key: "junk"})
	bad.secret("greedy", testbed.NewCert(bad.T, "greedy", "shop.test", "own.test"))
	bad.k.Apply(bad.T, testbed.ServiceOf(bad.name, "raw", "lbctl.snippet: http-request deny"))
	bad.ingress("thief", good.name, "", "tls: [{hosts: [junk.test], secretName: junk}, {secretName: greedy}], rules: ["+strings.Join([]string{
		rule("shop.test", "Prefix / shop"), rule("own.test", "Prefix / shop", "ImplementationSpecific /a?b shop", "Prefix /gone gone", "Prefix /raw raw"),
	}, ", ")+"]")
	bad.ingress("open", good.name, "lbctl.allow: everyone", "rules: ["+rule("own.test", "Prefix /admin shop")+"]")
	bad.ingress("sly", good.name, "lbctl.listener: web", "rules: ["+rule("shop.test", "Prefix / sly")+"]")
	bad.ingress("lost", good.name, "lbctl.listener: nowhere", "rules: ["+rule("lost.test", "Prefix / lost")+"]")
	for _, text := range []string{
		"it has no PEM certificate", "the certificate for shop.test comes from the Ingress tenants/shop", "shop.test/: it belongs to the Ingress tenants/shop",
		"routes do not look at the query", "there is no Service gone", "is not an IP address", "not allowed snippets", "there is no listener",
	} {
		bad.awaitEvent(text)
	}
	awaitAnswer(b, "own.test", "/", "intruder")
	assert.NotContains(good, fmt.Sprint(b.Status().Problems), "claimed it first", "no claim of another namespace lies in wait")
	assert.Equal(good, []string{"shop", "503", "403"}, []string{b.Who("shop.test", "/"), b.Who("own.test", "/gone"), b.Who("own.test", "/admin")})
	assert.Equal(good, []string{"renewed", "greedy"}, []string{served("shop.test"), served("own.test")})
	assert.NotContains(good, good.k.Do(good.T, "GET", "/api/v1/namespaces/tenants/events", ""), "Rejected")

	good.secret("tls", testbed.Cert{Chain: "junk", Key: "junk"})
	good.awaitEvent("the Secret tls")
	assert.Equal(good, "renewed", served("shop.test"), "the last good one stays")
}

func annotatedServices(s space) {
	other := s.namespace("annotated-other")
	s.k.Apply(s.T, testbed.ServiceOf(s.name, "web", "lbctl.service: shop, lbctl.host: a.test", testbed.Pod(s.T, "a")))
	s.k.Apply(s.T, testbed.ServiceOf(other.name, "web", "lbctl.service: shop, lbctl.host: b.test, lbctl.helth.path: /", testbed.Pod(s.T, "b")))
	s.ingress("web", s.name, "", "rules: ["+rule("c.test", "Prefix / web")+"]")
	options := kubernetes.Options{Kubeconfig: s.k.Kubeconfig, Namespaces: []string{s.name, other.name, "lbctl"}, IngressClass: s.name, PublishService: "lbctl/lbctl"}
	b := testbed.Run(s.T, lb.Config{Sources: []lb.Source{kubernetes.New("cluster", options)}})
	s.k.Do(s.T, "PATCH", "/api/v1/namespaces/lbctl/services/lbctl/status", `{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}`)
	testbed.Eventually(s.T, "the status has the address of our own Service", func() bool {
		return strings.Contains(s.k.Do(s.T, "GET", "/apis/networking.k8s.io/v1/namespaces/annotated/ingresses/web", ""), "192.0.2.7")
	})
	awaitAnswer(b, "b.test", "/", "b")
	assert.Equal(s, map[string]int{"a": 8}, b.Spread("a.test", 8))
	assert.Contains(s, b.AwaitProblem(lb.ProblemRejected).Message, `did you mean "lbctl.health.path"?`)
}

// theOlderServiceKeepsItsRoute has a replica with no state decide as one that saw both come, whatever their names.
func theOlderServiceKeepsItsRoute(s space) {
	s.k.Apply(s.T, testbed.ServiceOf(s.name, "early", "lbctl.service: zebra, lbctl.host: a.test, lbctl.allow: 192.0.2.0/24", testbed.Pod(s.T, "a")))
	s.k.Apply(s.T, testbed.ServiceOf(s.name, "late", "lbctl.service: apple, lbctl.host: 'a.test,b.test'", testbed.Pod(s.T, "b")))

	b := s.balancer()
	awaitAnswer(b, "b.test", "/", "b")
	awaitAnswer(b, "a.test", "/", "403")
}

func anEmbeddersOwnRoutes(s space) {
	config, err := clientcmd.BuildConfigFromFlags("", s.k.Kubeconfig)
	require.NoError(s, err)
	scheme := runtime.NewScheme()
	require.NoError(s, discoveryv1.AddToScheme(scheme))
	config.APIPath = "/apis"
	config.GroupVersion = &discoveryv1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	require.NoError(s, err)

	s.serve("one")
	backends := kubernetes.NewBackends("mine", kubernetes.BackendOptions{Client: client, Namespaces: []string{s.name}})
	b := testbed.Run(s.T, lb.Config{Sources: []lb.Source{backends}})
	assert.Zero(s, b.Status().Sources[0].LastSync)
	backends.Set([]kubernetes.Backend{{Service: lb.Service{Name: "shop", Routes: []lb.Route{{}}}, Namespace: s.name, Name: "one"}})
	b.AwaitAnswering("one")
	s.k.Apply(s.T, testbed.ServiceOf(s.name, "one", "", testbed.Pod(s.T, "two")))
	b.AwaitAnswering("two")
	backends.Set(nil)
	b.AwaitAnswering("404")
}

func losingTheServerDropsNoRoute(s space) {
	second := space{T: s.T, k: testbed.StartKubernetes(s.T)}.namespace(s.name)
	east := testbed.Pod(s.T, "east")
	for cluster, pod := range map[space]*testbed.App{s: east, second: testbed.Pod(s.T, "west")} {
		cluster.k.Apply(s.T, testbed.ServiceOf(s.name, "shop", "", pod))
		cluster.ingress("shop", s.name, "", "rules: ["+rule("", "Prefix / shop")+"]")
	}
	b := testbed.Run(s.T, lb.Config{
		HAProxy: lb.HAProxy{KeepRunning: true}, Sources: []lb.Source{s.source("east", s.name), second.source("west")},
	})
	b.AwaitAnswering("east", "west")
	b.Settle()
	stop := b.Load()

	s.k.Kill()
	assert.Equal(s, "east", b.AwaitProblem(lb.ProblemSourceFailing).Subject)
	b.Stop()
	b = testbed.Run(s.T, b.Config)
	b.AwaitProblem(lb.ProblemSourceFailing)
	assert.Equal(s, []string{"east", "west"}, b.Answering())
	s.k.Start()
	s.k.Apply(s.T, testbed.ServiceOf(s.name, "shop", "", east, testbed.Pod(s.T, "new")))
	b.AwaitAnswering("east", "new", "west")
	stop()
	assert.Empty(s, b.Records(lb.KindRemoved))
	testbed.Eventually(s.T, "the problem has cleared", func() bool { return len(b.Status().Problems) == 0 })
	assert.Zero(s, b.Status().HAProxy.Reloads)
}
