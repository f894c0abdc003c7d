// Package api talks to a Kubernetes API server: it connects, and keeps caches of what is there.
package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"
)

// Clients has a client for each API group that we use. The typed ones would link the types of every group.
type Clients struct {
	Core, Discovery, Networking, Coordination, Gateway, GatewayBeta rest.Interface
	// Namespace is the pod's own, or that of the kubeconfig's context.
	Namespace string

	http *http.Client
}

// Connect takes a config or, if that is nil, the path of a kubeconfig and a context in it. Both have the usual defaults.
func Connect(config *rest.Config, kubeconfig, contextName string) (c Clients, err error) {
	c.Namespace = metav1.NamespaceDefault
	if config == nil {
		config, c.Namespace, err = loadKubeconfig(kubeconfig, contextName)
		if err != nil {
			return c, err
		}
	}

	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(
		corev1.AddToScheme, discoveryv1.AddToScheme, networkingv1.AddToScheme, coordinationv1.AddToScheme,
		gatewayv1.Install, gatewayv1beta1.Install,
	)
	if err := builder.AddToScheme(scheme); err != nil {
		return c, err
	}

	config = rest.CopyConfig(config)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = cmp.Or(config.ContentType, runtime.ContentTypeProtobuf)
	config.UserAgent = cmp.Or(config.UserAgent, "lbctl")
	config.QPS = cmp.Or(config.QPS, 50)
	config.Burst = cmp.Or(config.Burst, 100)
	config.WarningHandler = rest.NoWarnings{}
	if config.Proxy == nil {
		// This is the default, but setting it keeps client-go from sharing the transport, so it is ours to close.
		config.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	if c.http, err = rest.HTTPClientFor(config); err != nil {
		return c, err
	}

	group := func(path string, version schema.GroupVersion) rest.Interface {
		config.APIPath = path
		config.GroupVersion = &version
		client, failure := rest.RESTClientForConfigAndClient(config, c.http)
		err = errors.Join(err, failure)
		return client
	}
	c.Core = group("/api", corev1.SchemeGroupVersion)
	c.Discovery = group("/apis", discoveryv1.SchemeGroupVersion)
	c.Networking = group("/apis", networkingv1.SchemeGroupVersion)
	c.Coordination = group("/apis", coordinationv1.SchemeGroupVersion)
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, "" // custom resources have no other
	c.Gateway = group("/apis", schema.GroupVersion(gatewayv1.GroupVersion))
	c.GatewayBeta = group("/apis", schema.GroupVersion(gatewayv1beta1.GroupVersion))
	return c, err
}

func loadKubeconfig(path, contextName string) (config *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	rules.MigrationRules = nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: contextName}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err = loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("this is no pod, and there is no kubeconfig: name one")
	}
	if err != nil {
		return nil, "", fmt.Errorf("read the kubeconfig: %w", err)
	}
	namespace, _, err = loader.Namespace()
	return config, namespace, err
}

// Close ends the idle connections.
func (c Clients) Close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }
