package main

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/kubernetes"
)

// recheck is how soon a status follows what is not its own Site: a Service, a rival for its host, or a new leader.
const recheck = 2 * time.Second

// A reconciler hands lbctl each Site as it changes. It runs on every replica.
type reconciler struct {
	client   client.Client
	balancer *lb.Controller
	backends *kubernetes.Backends
	// elected closes when this replica leads.
	elected <-chan struct{}
	synced  atomic.Bool
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if !r.synced.Load() {
		if err := r.sync(ctx); err != nil {
			return ctrl.Result{}, err
		}
	}
	var site Site
	err := r.client.Get(ctx, request.NamespacedName, &site)
	if apierrors.IsNotFound(err) {
		_, err = r.backends.DeleteObject(ctx, request.String())
		return ctrl.Result{}, err
	}
	if err != nil {
		return ctrl.Result{}, err
	}

	revision, err := r.backends.SetObject(ctx, request.String(), site.desired())
	if err == nil {
		err = r.await(ctx, revision)
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: recheck}, r.writeStatus(ctx, &site)
}

// sync gives lbctl all the Sites, once. Until then it serves those that it has stored, so a restart drops no route.
func (r *reconciler) sync(ctx context.Context) error {
	var sites SiteList
	if err := r.client.List(ctx, &sites); err != nil {
		return err
	}
	all := map[string]kubernetes.Desired{}
	for _, site := range sites.Items {
		all[client.ObjectKeyFromObject(&site).String()] = site.desired()
	}
	revision, err := r.backends.ReplaceObjects(ctx, all)
	if err == nil {
		err = r.await(ctx, revision)
	}
	r.synced.Store(err == nil)
	return err
}

// await returns when HAProxy has all of a change but what lbctl rejects.
func (r *reconciler) await(ctx context.Context, revision lb.Revision) error {
	if err := r.balancer.Wait(ctx, revision); !errors.Is(err, lb.ErrRejected) {
		return err
	}
	return nil
}

func (r *reconciler) writeStatus(ctx context.Context, site *Site) error {
	select {
	case <-r.elected:
	default:
		return nil
	}
	if meta.SetStatusCondition(&site.Status.Conditions, site.readiness(r.backends.Problems())) {
		return r.client.Status().Update(ctx, site)
	}
	return nil
}

// ready keeps a new replica out of its Service until it has the routes.
func (r *reconciler) ready(*http.Request) error {
	if !r.synced.Load() || !r.balancer.Ready() {
		return errors.New("HAProxy does not have the Sites yet")
	}
	return nil
}
