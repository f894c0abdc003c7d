package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// clients has one for each API group that we use. The typed ones would link the types of every group.
type clients struct {
	core, discovery, networking rest.Interface
	http                        *http.Client
}

func connect(o Options) (c clients, err error) {
	config := o.Config
	if config == nil {
		config, err = loadKubeconfig(o.Kubeconfig, o.Context)
		if err != nil {
			return c, err
		}
	}

	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, discoveryv1.AddToScheme, networkingv1.AddToScheme)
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
	c.core = group("/api", corev1.SchemeGroupVersion)
	c.discovery = group("/apis", discoveryv1.SchemeGroupVersion)
	c.networking = group("/apis", networkingv1.SchemeGroupVersion)
	return c, err
}

func loadKubeconfig(path, contextName string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	rules.MigrationRules = nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: contextName}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("this is no pod, and there is no kubeconfig: name one")
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	return config, nil
}

func (c clients) close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }
