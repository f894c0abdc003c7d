package kubernetes_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/kubernetes"
)

const ingressAPI = "networking.k8s.io/v1"

// anotherControllersClassIsServedBesideItAndThenInItsPlace has the test write status as ingress-nginx does.
func anotherControllersClassIsServedBesideItAndThenInItsPlace(s space) {
	s.k.Apply(s.T, "{apiVersion: "+ingressAPI+", kind: IngressClass, metadata: {name: "+s.name+"}, spec: {controller: k8s.io/ingress-nginx}}")
	setStatus := func(name, addresses string) {
		path := "/apis/" + ingressAPI + "/namespaces/" + s.name + "/ingresses/" + name + "/status"
		s.k.Do(s.T, "PATCH", path, `{"status": {"loadBalancer": {"ingress": `+addresses+`}}}`)
	}
	const theirs = `[{"ip": "192.0.2.77"}]`
	s.serve("shop")
	for _, name := range []string{"shop", "blog"} {
		s.ingress(name, s.name, "", "rules: ["+rule(name+".test", "Prefix / shop")+"]")
		setStatus(name, theirs)
	}
	// Rounds take turns, so one that tells of a later Ingress has had the earlier ones in hand.
	rounds := 0
	awaitRound := func() {
		rounds++
		name := fmt.Sprint("round-", rounds)
		s.ingress(name, s.name, "", "rules: ["+rule(name+".test", "Prefix / "+name)+"]")
		s.awaitEvent("there is no Service " + name)
	}

	options := s.options(s.name)
	options.IngressStatus = new(false)
	b := s.run(options)
	awaitAnswer(b, "shop.test", "/", "shop")
	awaitRound()
	awaitRound()
	assert.NotContains(s, s.get(ingressAPI+"/ingresses"), "lb.example.com")
	b.Stop()

	b = s.balancer()
	s.await(ingressAPI+"/ingresses/round-1", true, "lb.example.com")
	setStatus("round-1", theirs)
	awaitRound()
	awaitRound()
	for _, name := range []string{"shop", "round-1"} {
		assert.Contains(s, s.get(ingressAPI+"/ingresses/"+name), "192.0.2.77", "there is no fight")
	}

	setStatus("shop", "null") // as it does when its last pod ends
	s.await(ingressAPI+"/ingresses/shop", true, "lb.example.com")
	s.k.Do(s.T, "DELETE", "/apis/"+ingressAPI+"/ingressclasses/"+s.name, "")
	s.await(ingressAPI+"/ingresses/blog", true, "lb.example.com")
	assert.Equal(s, "shop", b.Who("shop.test", "/"))
	assert.Contains(s, s.get(ingressAPI+"/ingresses/shop"), `"generation":1`)
}

func podsInOtherZonesAreBackups(s space) {
	near, far := testbed.Pod(s.T, "near"), testbed.Pod(s.T, "far")
	inZones := func(text string, zones map[string]string) {
		for pod, zone := range zones {
			text = strings.Replace(text, "targetRef: {kind: Pod, name: "+pod+",", zone+", targetRef: {kind: Pod, name: "+pod+",", 1)
		}
		s.k.Apply(s.T, text)
	}
	hinted := func(zone string) string { return "zone: " + zone + ", hints: {forZones: [{name: " + zone + "}]}" }
	shop := testbed.ServiceOf(s.name, "shop", "lbctl.health.path: /healthz, lbctl.health.interval: 100ms", near, far)
	inZones(shop, map[string]string{"near": hinted("a"), "far": hinted("b")})
	s.ingress("shop", s.name, "", "rules: ["+rule("shop.test", "Prefix / shop")+"]")
	options := s.options(s.name)
	options.PublishService = s.name + "/own"
	b := s.run(options)
	awaitPods := func(names ...string) {
		s.Helper()
		testbed.Eventually(s.T, fmt.Sprint("requests go to ", names), func() bool {
			return slices.Equal(names, slices.Sorted(maps.Keys(b.Spread("shop.test", 8))))
		})
	}
	awaitPods("far", "near")

	host, _ := os.Hostname()
	inZones(testbed.ServiceOf(s.name, "own", "", testbed.Pod(s.T, "self")), map[string]string{"self": "zone: a, nodeName: " + strings.ToLower(host)})
	awaitPods("near")
	testbed.Eventually(s.T, "both serve, as a readiness gate needs", func() bool {
		return !slices.ContainsFunc(b.Status().Services[0].Endpoints, func(e lb.EndpointStatus) bool { return e.State != lb.Serving })
	})
	near.Kill()
	awaitPods("far")
	near.Start()
	awaitPods("near")
	inZones(shop, map[string]string{"near": "zone: a", "far": "zone: b"})
	awaitPods("far", "near")
}

func aBackendOfWeightZeroServesAndGetsNothing(s space) {
	live := testbed.Pod(s.T, "shop")
	s.k.Apply(s.T, testbed.ServiceOf(s.name, "shop", "", live))
	s.serve("next")
	ip := testbed.IP()
	options := s.options(s.name)
	options.PublishAddress = []string{ip}
	b := testbed.Run(s.T, lb.Config{
		Listeners: []lb.Listener{{Name: "web", Bind: ip + ":8099"}}, Sources: []lb.Source{kubernetes.New("cluster", options)},
	})
	s.gatewayClass(s.name)
	s.gateway("web", s.name, "{name: a, port: 8099, protocol: HTTP}")
	s.httpRoute("shop", "web", "", "rules: [{backendRefs: [{name: shop, port: 80}, {name: next, port: 80, weight: 0}]}]")
	s.await(gatewayAPI+"/httproutes/shop", true, "Accepted")
	testbed.Eventually(s.T, "it serves, as a readiness gate needs", func() bool {
		return slices.ContainsFunc(b.Status().Services, func(service lb.ServiceStatus) bool {
			return strings.Contains(service.Name, ".next.") && len(service.Endpoints) == 1 && service.Endpoints[0].State == lb.Serving
		})
	})
	s.await(gatewayAPI+"/gateways/web", true, isProgrammed)
	b.Settle()
	assert.Equal(s, map[string]int{"shop": 20}, b.Spread("any.test", 20))
}
