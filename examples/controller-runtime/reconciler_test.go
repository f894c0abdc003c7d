package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	fakeclientset "k8s.io/client-go/kubernetes/fake"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
	"github.com/lbctl/lbctl/source/kubernetes"
)

// This test needs no API server and no HAProxy.
func TestASiteIsServedUntilItIsDeleted(t *testing.T) {
	shop := metav1.ObjectMeta{Namespace: "default", Name: "shop", Labels: map[string]string{discoveryv1.LabelServiceName: "shop"}}
	factory := informers.NewSharedInformerFactory(fakeclientset.NewClientset(
		&corev1.Service{ObjectMeta: shop, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}}},
		&discoveryv1.EndpointSlice{
			ObjectMeta: shop,
			Ports:      []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
			Endpoints:  []discoveryv1.Endpoint{{Addresses: []string{"10.0.0.1"}}},
		},
	), 0)
	backends := kubernetes.NewBackends("sites", kubernetes.BackendOptions{
		EndpointSlices: factory.Discovery().V1().EndpointSlices().Informer(),
		Services:       factory.Core().V1().Services().Informer(),
	})
	factory.Start(t.Context().Done())
	balancer := lbtest.New(t, lb.Config{Sources: []lb.Source{backends}})

	site := &Site{ObjectMeta: shop}
	site.Spec.Host, site.Spec.Service, site.Spec.Port = "shop.test", "shop", "80"
	cluster := fake.NewClientBuilder().WithScheme(newScheme()).WithObjects(site).WithStatusSubresource(site).Build()
	elected := make(chan struct{})
	close(elected)
	r := &reconciler{client: cluster, balancer: balancer.Controller, backends: backends, elected: elected}
	request := ctrl.Request{NamespacedName: client.ObjectKeyFromObject(site)}

	_, err := r.Reconcile(t.Context(), request)
	require.NoError(t, err)
	assert.Equal(t, []string{"10.0.0.1:8080"}, balancer.Where("http://shop.test/"))
	require.NoError(t, cluster.Get(t.Context(), request.NamespacedName, site))
	assert.Equal(t, "Programmed", site.Status.Conditions[0].Reason)

	require.NoError(t, cluster.Delete(t.Context(), site))
	_, err = r.Reconcile(t.Context(), request)
	require.NoError(t, err)
	assert.Empty(t, balancer.Where("http://shop.test/"))
}
