// Package conformance runs the official suite of Gateway API on lbctl, with real HAProxy and a real control plane.
// It is a module of its own, to keep the suite's dependencies out of lbctl's.
package conformance

import (
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/conformance"
	confv1 "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	source "github.com/lbctl/lbctl/source/kubernetes"
)

func TestMain(m *testing.M) {
	testbed.Isolate()
	os.Exit(m.Run())
}

// TestConformance runs the tests of each feature that lbctl's class claims, with lbctl under the RBAC of its manifests.
func TestConformance(t *testing.T) {
	k := startCluster(t)
	pool := netip.MustParsePrefix("127.80.0.128/25")
	options := source.Options{Kubeconfig: k.Kubeconfig, GatewayAddresses: []netip.Prefix{pool}, LeaseNamespace: "lbctl"}
	testbed.Run(t, lb.Config{
		Listeners:      []lb.Listener{},
		Sources:        []lb.Source{source.New("cluster", options)},
		ReloadInterval: 200 * time.Millisecond,
		AuditInterval:  2 * time.Second,
	})
	const class = "/apis/gateway.networking.k8s.io/v1/gatewayclasses/gateway-conformance"
	k.Apply(t, `{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: gateway-conformance},
  spec: {controllerName: `+source.DefaultController+`}}`)
	testbed.Eventually(t, "the class lists its features", func() bool { return strings.Contains(k.Do(t, "GET", class, ""), "HTTPRoute") })

	require.NoError(t, os.Setenv("KUBECONFIG", k.AdminConfig)) //nolint:usetesting // Setenv would forbid the suite's parallel tests
	opts := conformance.DefaultOptions(t)
	opts.ConformanceProfiles = []suite.ConformanceProfileName{
		suite.GatewayHTTPConformanceProfileName, suite.GatewayGRPCConformanceProfileName,
		suite.GatewayTLSConformanceProfileName, suite.GatewayTCPConformanceProfileName,
	}
	opts.UsableNetworkAddresses = []v1.GatewaySpecAddress{{Type: new(v1.IPAddressType), Value: "127.80.0.250"}}
	opts.UnusableNetworkAddresses = []v1.GatewaySpecAddress{{Type: new(v1.IPAddressType), Value: "127.81.0.1"}}
	opts.Implementation = confv1.Implementation{
		Organization: "lbctl",
		Project:      "lbctl",
		URL:          "https://" + source.DefaultController,
		Version:      "v0.3.0",
		Contact:      []string{"https://" + source.DefaultController + "/issues"},
	}
	conformance.RunConformanceWithOptions(t, opts)
}

func startCluster(t *testing.T) *testbed.Kubernetes {
	testbed.Need(t, "kube-controller-manager")
	k := testbed.StartKubernetes(t)
	k.InstallGatewayAPI(t, "experimental")                    // for a rule's retry
	testbed.Launch(t, exec.Command("kube-controller-manager", //nolint:noctx // Launch ends it
		"--kubeconfig="+k.AdminConfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400",
		"--controllers=deployment-controller,replicaset-controller,endpointslice-controller,garbage-collector-controller,namespace-controller"))

	config, err := clientcmd.BuildConfigFromFlags("", k.AdminConfig)
	require.NoError(t, err)
	config.QPS = -1
	k.Apply(t, "{apiVersion: v1, kind: Node, metadata: {name: "+nodeName+"}}")
	startNode(t, kubernetes.NewForConfigOrDie(config))
	return k
}
