// Command controller-runtime serves the Site of crd.yaml from a controller-runtime manager.
// Every replica balances, and the leader writes each Site's Ready condition.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/kubernetes"
)

func main() {
	bind := flag.String("bind", "8080", "where to take traffic")
	probes := flag.String("probes", ":8081", "where to answer /readyz")
	namespace := flag.String("namespace", "", "where to keep the leader's Lease (default: the pod's)")
	flag.Parse()

	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	ctrl.SetLogger(logr.FromSlogHandler(log.Handler()))
	config := lb.Config{Listeners: []lb.Listener{{Name: "web", Bind: *bind}}, Logger: logTo(log)}
	options := ctrl.Options{HealthProbeBindAddress: *probes, LeaderElectionNamespace: *namespace}
	if err := run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie(), options, config); err != nil {
		log.Error("stopped", "error", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, cluster *rest.Config, options ctrl.Options, config lb.Config) error {
	options.Scheme = newScheme()
	options.Metrics = metrics.Options{BindAddress: "0"}
	options.LeaderElection = true
	options.LeaderElectionID = "sites.example.com"
	options.LeaderElectionReleaseOnCancel = true
	manager, err := ctrl.NewManager(cluster, options)
	if err != nil {
		return err
	}
	backends, err := newBackends(ctx, manager)
	if err != nil {
		return err
	}
	config.Sources = []lb.Source{backends}
	balancer, err := lb.New(config)
	if err != nil {
		return err
	}

	r := &reconciler{client: manager.GetClient(), balancer: balancer, backends: backends, elected: manager.Elected()}
	err = errors.Join(manager.Add(everyReplica{balancer}), manager.AddReadyzCheck("haproxy", r.ready), watch(manager, r))
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

// newBackends finds the pods in the manager's own cache.
func newBackends(ctx context.Context, manager ctrl.Manager) (*kubernetes.Backends, error) {
	slices, err := manager.GetCache().GetInformer(ctx, &discoveryv1.EndpointSlice{})
	if err != nil {
		return nil, err
	}
	services, err := manager.GetCache().GetInformer(ctx, &corev1.Service{})
	if err != nil {
		return nil, err
	}
	return kubernetes.NewBackends("sites", kubernetes.BackendOptions{EndpointSlices: slices, Services: services}), nil
}

// watch also sends a request at the start, so that a cluster with no Sites is synced too.
func watch(manager ctrl.Manager, r *reconciler) error {
	atStart := func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		queue.Add(ctrl.Request{})
		return nil
	}
	return ctrl.NewControllerManagedBy(manager).
		For(&Site{}).
		WatchesRawSource(source.Func(atStart)).
		WithOptions(controller.Options{NeedLeaderElection: new(false)}).
		Complete(r)
}

// everyReplica runs lbctl whether or not this one leads.
type everyReplica struct{ balancer *lb.Controller }

func (e everyReplica) Start(ctx context.Context) error { return e.balancer.Run(ctx) }
func (everyReplica) NeedLeaderElection() bool          { return false }
