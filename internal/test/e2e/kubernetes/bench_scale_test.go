package kubernetes_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/kubernetes"
)

// A crowd is a namespace with many Ingresses and as many HTTPRoutes, each for a Service of its own, and the balancer for it.
type crowd struct {
	*testing.B
	k    *testbed.Kubernetes
	name string
	pods []*testbed.App
	conn *traffic.Conn
}

func (c crowd) ingress(i int, path string) string {
	rules := "rules: [" + rule(fmt.Sprintf("i%d.test", i), fmt.Sprintf("Prefix %s i%d", path, i)) + "]"
	return testbed.IngressOf(c.name, fmt.Sprint("i", i), c.name, "", rules)
}

func (c crowd) route(i int, path string) string {
	const format = `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {namespace: %s, name: r%d},
  spec: {parentRefs: [{name: gate}], hostnames: [r%[2]d.test], rules: [{matches: [{path: {value: %s}}], backendRefs: [{name: r%[2]d, port: 80}]}]}}`
	return fmt.Sprintf(format, c.name, i, path)
}

func startCrowd(b *testing.B, k *testbed.Kubernetes, pods []*testbed.App, size int) crowd {
	c := crowd{B: b, k: k, name: fmt.Sprint("of-", size), pods: pods}
	k.Apply(b, "{apiVersion: v1, kind: Namespace, metadata: {name: "+c.name+"}}")
	for i := range size {
		k.Apply(b, testbed.ServiceOf(c.name, fmt.Sprint("i", i), "", pods[:2]...))
		k.Apply(b, testbed.ServiceOf(c.name, fmt.Sprint("r", i), "", pods[:2]...))
		k.Apply(b, c.ingress(i, "/")+"\n---\n"+c.route(i, "/"))
	}
	source := kubernetes.New("cluster", space{k: k, name: c.name}.options(c.name))
	balancer := testbed.Run(b, lb.Config{AuditInterval: 2 * time.Second, Sources: []lb.Source{source}})
	_, port, _ := strings.Cut(balancer.Address, ":")
	k.Apply(b, fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: %s}, spec: {controllerName: example.com/%[1]s}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: %[1]s, name: gate},
  spec: {gatewayClassName: %[1]s, listeners: [{name: web, port: %s, protocol: HTTP}]}}`, c.name, port))

	for _, list := range []string{"networking.k8s.io/v1/namespaces/%s/ingresses", "gateway.networking.k8s.io/v1/namespaces/%s/httproutes"} {
		testbed.Eventually(b, "all have their status", func() bool {
			time.Sleep(time.Second)
			text := k.Do(b, "GET", "/apis/"+fmt.Sprintf(list, c.name), "")
			return strings.Count(text, "lb.example.com")+strings.Count(text, `"type":"Accepted"`) >= size
		})
	}
	c.conn = &traffic.Conn{Address: balancer.Address}
	b.Cleanup(c.conn.Close)
	return c
}

// change applies a document, and returns the time until a request gets an answer that passes a test.
func (c crowd) change(document, host string, shows func(traffic.Response) bool) time.Duration {
	began := time.Now()
	c.k.Apply(c.B, document)
	for answer, _ := c.conn.Do(traffic.Request{Host: host}); !shows(answer); answer, _ = c.conn.Do(traffic.Request{Host: host}) {
		require.Less(c.B, time.Since(began), testbed.Patience)
	}
	return time.Since(began)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkOneAmongMany changes one object among 200 of its kind, and among 2,000. It reports the median time until traffic shows
// the change, and the median CPU time of this process until 20 ms after that. It has both Controllers, and the client.
func BenchmarkOneAmongMany(b *testing.B) {
	k := testbed.StartKubernetes(b)
	k.InstallGatewayAPI(b, "standard")
	pods := []*testbed.App{testbed.Pod(b, "a"), testbed.Pod(b, "b"), testbed.Pod(b, "c")}
	crowds := []crowd{startCrowd(b, k, pods, 200), startCrowd(b, k, pods, 2000)}
	isGone := func(r traffic.Response) bool { return r.Status == 404 }

	b.ReportMetric(0, "ns/op")
	for kind, change := range map[string]func(c crowd, i int) time.Duration{
		"Ingress": func(c crowd, i int) time.Duration {
			return c.change(c.ingress(i, "/new"), fmt.Sprintf("i%d.test", i), isGone)
		},
		"HTTPRoute": func(c crowd, i int) time.Duration {
			return c.change(c.route(i, "/new"), fmt.Sprintf("r%d.test", i), isGone)
		},
		"EndpointSlice": func(c crowd, i int) time.Duration {
			_, slice, _ := strings.Cut(testbed.ServiceOf(c.name, fmt.Sprint("i", 100+i), "", pods...), "\n---\n")
			return c.change(slice, fmt.Sprintf("i%d.test", 100+i), func(r traffic.Response) bool { return r.Body == "c" })
		},
	} {
		var took, cpu [2][]time.Duration
		for round := range 99 {
			for i, c := range crowds {
				before := cpuTime(b)
				took[i] = append(took[i], change(c, round))
				time.Sleep(20 * time.Millisecond)
				cpu[i] = append(cpu[i], cpuTime(b)-before)
			}
		}
		for name, times := range map[string][2][]time.Duration{kind: took, kind + "-CPU": cpu} {
			few, many := medianInMilliseconds(times[0]), medianInMilliseconds(times[1])
			b.ReportMetric(many, "ms/"+name+"-of-2000")
			b.ReportMetric(many/few, "times/"+name+"-of-200")
		}
	}
}

func medianInMilliseconds(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
}
