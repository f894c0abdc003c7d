package kubernetes_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/kubernetes"
)

const ingresses = "networking.k8s.io/v1/ingresses/"

func classesAndTheirStatus(s space) {
	s.serve("shop")
	s.ingress("other", "classes-other", "", "rules: ["+rule("other.test", "Prefix / shop")+"]")
	s.ingress("none", "null", "", "rules: ["+rule("none.test", "Prefix / shop")+"]")
	s.ingress("own", s.name, `example.com/team: red, example.com/auth-url: x`, "rules: ["+rule("own.test", "Prefix / shop")+"]")
	options := s.options(s.name)
	options.Annotations = map[string]kubernetes.AnnotationFunc{
		"example.com/auth-url": func(*networkingv1.Ingress, string, *lb.Route, *lb.Service) error { return nil },
		"example.com/team": func(ingress *networkingv1.Ingress, value string, route *lb.Route, _ *lb.Service) error {
			if value != "red" {
				return fmt.Errorf("there is no team %s in %s", value, ingress.Namespace)
			}
			route.Headers = map[string]string{"X-Team": value}
			return nil
		},
	}
	b := s.run(options)
	s.await(ingresses+"own", true, "192.0.2.1")
	assert.Equal(s, []string{"404", "404", "404"}, []string{b.Who("other.test", "/"), b.Who("none.test", "/"), b.Who("own.test", "/")})
	assert.Equal(s, "shop", b.Do(traffic.Request{Host: "own.test", Header: []string{"X-Team: red"}}).Body)
	s.ingress("own", s.name, `example.com/team: blue`, "rules: ["+rule("own.test", "Prefix / shop")+"]")
	s.awaitEvent("there is no team blue in classes")
	assert.Equal(s, "403", b.Who("own.test", "/"))

	const class = `{apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/classes},
  metadata: {name: classes-other, annotations: {ingressclass.kubernetes.io/is-default-class: "%t"}}}`
	s.k.Apply(s.T, fmt.Sprintf(class, false))
	s.await(ingresses+"other", true, "192.0.2.1")
	assert.Equal(s, []string{"shop", "404"}, []string{b.Who("other.test", "/"), b.Who("none.test", "/")})
	s.k.Apply(s.T, fmt.Sprintf(class, true))
	awaitAnswer(b, "none.test", "/", "shop")

	b.Stop()
	s.ingress("other", "nginx", "", "rules: ["+rule("other.test", "Prefix / shop")+"]")
	s.ingress("theirs", "nginx", "", "rules: ["+rule("theirs.test", "Prefix / shop")+"]")
	s.k.Do(s.T, "PATCH", "/apis/networking.k8s.io/v1/namespaces/classes/ingresses/theirs/status",
		`{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}, {"hostname": "lb.example.com"}]}}}`)
	s.run(options)
	s.await(ingresses+"other", false, "192.0.2.1")
	assert.Contains(s, s.get(ingresses+"theirs"), "192.0.2.1", "only what lbctl wrote is taken back")
}

func oneReplicaWritesStatus(s space) {
	s.serve("shop")
	replicas := map[string]*testbed.Balancer{}
	for _, address := range []string{"192.0.2.11", "192.0.2.12"} {
		options := s.options(s.name)
		options.PublishAddress = []string{address}
		replicas[address] = s.run(options)
	}
	// Each new Ingress is written after the earlier ones have had their turn again.
	writer := func(name string) string {
		s.ingress(name, s.name, "", "rules: ["+rule(name+".test", "Prefix / shop")+"]")
		s.await(ingresses+name, true, "192.0.2.1")
		for _, b := range replicas {
			awaitAnswer(b, name+".test", "/", "shop")
		}
		return regexp.MustCompile(`192\.0\.2\.1.`).FindString(s.get(ingresses + name))
	}
	writer("first") // both have joined by its end
	var leader string
	testbed.Eventually(s.T, "they agree", func() bool {
		leader = writer(strings.ToLower(rand.Text()))
		return strings.Contains(s.get(ingresses+"first"), leader)
	})
	before := s.get(ingresses + "first")
	for _, name := range []string{"a", "b", "c", "d"} {
		assert.Equal(s, leader, writer(name))
	}
	assert.Equal(s, before, s.get(ingresses+"first"))

	replicas[leader].Stop()
	s.await(ingresses+"first", false, leader)
}

func theGateOpensWhenEveryReplicaServes(s space) {
	old, pod := testbed.Pod(s.T, "old"), testbed.Pod(s.T, "new")
	s.k.Apply(s.T, testbed.ServiceOf(s.name, "shop", "", old))
	s.ingress("shop", s.name, "", "rules: ["+rule("", "Prefix / shop")+"]")
	options := s.options(s.name)
	options.ReadinessGate = true
	first, second := s.run(options), s.run(options)
	first.AwaitAnswering("old")
	second.AwaitAnswering("old")

	s.k.Apply(s.T, `{apiVersion: v1, kind: Pod, metadata: {namespace: gated, name: new},
  spec: {readinessGates: [{conditionType: lbctl/serving}], containers: [{name: c, image: c}]}}`)
	var created struct{ Metadata struct{ UID string } }
	require.NoError(s, json.Unmarshal([]byte(s.get("v1/pods/new")), &created))
	uid := created.Metadata.UID
	name := "gated.shop.80/new:" + uid[:8]
	setReady := func(status, reason string) { // as the kubelet would
		s.k.Do(s.T, "PATCH", "/api/v1/namespaces/gated/pods/new/status?fieldManager=kubelet&force=true", fmt.Sprintf(
			`{apiVersion: v1, kind: Pod, metadata: {name: new}, status: {conditions: [{type: Ready, status: %q, reason: %q}]}}`, status, reason))
	}
	setReady("False", "ContainersNotReady")
	s.k.Apply(s.T, fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{name: http, port: 8080}],
  metadata: {namespace: gated, name: more, labels: {kubernetes.io/service-name: shop}},
  endpoints: [{addresses: [%s], conditions: {ready: false}, targetRef: {kind: Pod, name: new, uid: %s}}]}`, pod.IP(), uid))
	first.Await(lb.Starting, name)
	second.Await(lb.Starting, name)

	hold := lb.Event{Type: lb.Hold, Service: "gated.shop.80", ID: "new:" + uid[:8]}
	second.Send(hold)
	setReady("False", "ReadinessGatesNotReady")
	first.AwaitAnswering("new", "old")
	leases := space{T: s.T, k: s.k, name: "lbctl"}
	leases.await("coordination.k8s.io/v1/leases", true, uid)
	assert.NotContains(s, s.get("v1/pods/new"), `"reason":"Serving"`, "one replica does not serve it yet")

	hold.Type = lb.Release
	second.Send(hold)
	s.await("v1/pods/new", true, `"reason":"Serving"`)
	assert.Equal(s, []string{"new", "old"}, second.Answering())

	setReady("False", "") // as when its node is lost
	first.AwaitAnswering("old")
	assert.Empty(s, first.Status().Problems)
}

func anEmbedderHearsOfProblems(s space) {
	config, err := clientcmd.BuildConfigFromFlags("", s.k.Kubeconfig)
	require.NoError(s, err)
	s.serve("shop")
	backends := kubernetes.NewBackends("mine", kubernetes.BackendOptions{Config: config, Namespaces: []string{s.name}})
	b := testbed.Run(s.T, lb.Config{Listeners: []lb.Listener{}, Sources: []lb.Source{backends}})
	b.Address = testbed.Address()
	backend := func(id, host, service, port string) kubernetes.Backend {
		route := lb.Route{ID: id, Listener: "own", Host: host}
		return kubernetes.Backend{Service: lb.Service{Name: id, Routes: []lb.Route{route}}, Namespace: s.name, Name: service, Port: port}
	}
	b.Live(backends.Replace(testbed.Context(s.T), kubernetes.Desired{
		Listeners: []lb.Listener{{Name: "own", Bind: b.Address}},
		Backends: []kubernetes.Backend{
			backend("numbered", "n.test", "shop", "80"), backend("good", "a.test", "shop", "http"), backend("late", "a.test", "shop", ""), backend("bad", "no good", "shop", ""),
			backend("lost", "b.test", "gone", ""), backend("portless", "c.test", "shop", "admin"),
		},
	}))
	assert.Equal(s, []string{"shop", "shop"}, []string{b.Who("a.test", "/"), b.Who("n.test", "/")})
	reasons := map[string]lb.Reason{}
	for _, p := range backends.Problems() {
		reasons[p.Route] = p.Reason
	}
	assert.Equal(s, map[string]lb.Reason{"late": lb.ReasonConflict, "bad": lb.ReasonInvalid, "lost": lb.ReasonServiceNotFound, "portless": lb.ReasonPortNotFound}, reasons)
}
