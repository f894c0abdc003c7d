package kubernetes_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/kubernetes"
)

// BenchmarkSliceToTraffic times a write to an EndpointSlice until a request is answered by the
// new pod, with 1,000 services of ten pods. Its floor is the same write until a bare watch sees it.
func BenchmarkSliceToTraffic(b *testing.B) {
	const services, rounds = 1000, 201
	k := testbed.StartKubernetes(b)
	var pods []*testbed.App
	for i := range 11 {
		pods = append(pods, testbed.Pod(b, fmt.Sprint("p", i)))
	}
	for i := range services {
		k.Apply(b, testbed.ServiceOf("default", fmt.Sprint("s", i), fmt.Sprintf("lbctl.service: s%d, lbctl.host: s%[1]d.test", i), pods[:10]...))
	}
	balancer := testbed.Run(b, lb.Config{AuditInterval: 2 * time.Second, Sources: []lb.Source{kubernetes.New("cluster", kubernetes.Options{Kubeconfig: k.Kubeconfig})}})
	testbed.Eventually(b, "the last service answers", func() bool { return strings.HasPrefix(balancer.Who("s999.test", "/"), "p") })

	config, err := clientcmd.BuildConfigFromFlags("", k.AdminConfig)
	require.NoError(b, err)
	config.QPS = -1
	client := dynamic.NewForConfigOrDie(config).Resource(schema.GroupVersionResource{Group: discoveryv1.GroupName, Version: "v1", Resource: "endpointslices"}).Namespace("default")
	k.Apply(b, testbed.ServiceOf("default", "bare", "", pods[:10]...))
	watch, err := client.Watch(b.Context(), metav1.ListOptions{FieldSelector: "metadata.name=bare"})
	require.NoError(b, err)
	defer watch.Stop()
	<-watch.ResultChan()

	conn := &traffic.Conn{Address: balancer.Address}
	defer conn.Close()
	timeWrite := func(name, patch string, seen func()) time.Duration {
		began := time.Now()
		written := make(chan error)
		go func() {
			_, err := client.Patch(b.Context(), name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
			written <- err
		}()
		seen()
		took := time.Since(began)
		require.NoError(b, <-written)
		return took
	}
	add := fmt.Sprintf(`[{"op": "add", "path": "/endpoints/-", "value": {"addresses": [%q]}}]`, pods[10].IP())
	var ours, bare []time.Duration
	for round := range rounds {
		name := fmt.Sprint("s", round*3)
		ours = append(ours, timeWrite(name, add, func() {
			for began, answer := time.Now(), (traffic.Response{}); answer.Body != "p10"; answer, _ = conn.Do(traffic.Request{Host: name + ".test"}) {
				require.Less(b, time.Since(began), testbed.Patience)
			}
		}))
		bare = append(bare, timeWrite("bare", add, func() { <-watch.ResultChan() }))
		timeWrite("bare", `[{"op": "remove", "path": "/endpoints/10"}]`, func() { <-watch.ResultChan() })
	}
	median := medianInMilliseconds
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "ms-to-traffic")
	b.ReportMetric(median(bare), "ms-to-bare-watch")
	b.ReportMetric(median(ours)/median(bare), "ratio")
}
