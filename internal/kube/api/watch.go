package api

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Watcher runs informers. Its context ends when one of them loses the API
// server: left alone they would retry in silence, and nobody would be told.
type Watcher struct {
	context.Context
	// Fail ends the context.
	Fail   context.CancelCauseFunc
	group  sync.WaitGroup
	synced []cache.DoneChecker
}

// NewWatcher returns a watcher that has no informer yet.
func NewWatcher(ctx context.Context) *Watcher {
	w := &Watcher{}
	w.Context, w.Fail = context.WithCancelCause(logr.NewContext(ctx, logr.Discard()))
	return w
}

// Go runs a function that is to return when the context ends.
func (w *Watcher) Go(run func(context.Context)) { w.group.Go(func() { run(w.Context) }) }

// Sync waits until every cache is filled.
func (w *Watcher) Sync() error {
	cache.WaitFor(w.Context, "", w.synced...)
	return context.Cause(w.Context)
}

// SyncsWithin reports whether every cache is filled in time.
func (w *Watcher) SyncsWithin(patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(w.Context, patience)
	defer cancel()
	return cache.WaitFor(ctx, "", w.synced...)
}

// Stop ends all that it runs, and waits for that.
func (w *Watcher) Stop() {
	w.Fail(nil)
	w.group.Wait()
}

// Object is a pointer to one of the API's types.
type Object interface {
	runtime.Object
	metav1.Object
}

// Resource is some objects of one kind.
type Resource struct {
	Client rest.Interface
	Name   string
	// Namespaces are the namespaces to look in. Default: all, as it must be for a kind that has none.
	Namespaces []string
	// Fields and Labels are selectors.
	Fields, Labels string
}

func (r Resource) namespaces() []string {
	if len(r.Namespaces) == 0 || slices.Contains(r.Namespaces, metav1.NamespaceAll) {
		return []string{metav1.NamespaceAll}
	}
	return slices.Compact(slices.Sorted(slices.Values(r.Namespaces)))
}

// Probe returns why they cannot be listed, or nil.
func (r Resource) Probe(ctx context.Context) error {
	for _, namespace := range r.namespaces() {
		list := r.Client.Get().Namespace(namespace).Resource(r.Name).Param("limit", "1").Timeout(30 * time.Second)
		if err := list.Do(ctx).Error(); err != nil {
			return fmt.Errorf("list %s: %w", r.Name, err)
		}
	}
	return nil
}

// Handling says what to do with the objects that are followed. Each part is optional.
type Handling[T Object] struct {
	// Trim drops what is not needed, before one is stored. Default: the managed fields.
	Trim func(T)
	// Keys gives the keys under which [Store.Under] finds an object.
	Keys func(T) []string
	// Changed is given its old and new versions, of which one may be nil.
	Changed func(old, now T)
}

func (h Handling[T]) indexers() cache.Indexers {
	if h.Keys == nil {
		return cache.Indexers{}
	}
	return cache.Indexers{byKeys: func(o any) ([]string, error) { return h.Keys(typed[T](o)), nil }}
}

func (h Handling[T]) changed(old, now any) {
	if h.Changed != nil {
		h.Changed(typed[T](old), typed[T](now))
	}
}

// Store has the objects of one kind, in a cache for each namespace that is followed. They must not be changed. Nil has none.
type Store[T Object] []cache.Indexer

const byKeys = "keys"

// Follow starts informers on a resource.
func Follow[T Object](w *Watcher, r Resource, h Handling[T]) (s Store[T]) {
	if h.Trim == nil {
		h.Trim = func(o T) { o.SetManagedFields(nil) }
	}
	selectors := func(o *metav1.ListOptions) { o.FieldSelector, o.LabelSelector = r.Fields, r.Labels }

	for _, namespace := range r.namespaces() {
		listWatch := strictListWatch{
			ListWatch: cache.NewFilteredListWatchFromClient(r.Client, r.Name, namespace, selectors),
			resource:  r.Name,
			fail:      w.Fail,
		}
		example := typed[T](reflect.New(reflect.TypeFor[T]().Elem()).Interface())
		informer := cache.NewSharedIndexInformer(listWatch, example, 0, h.indexers())
		_ = informer.SetTransform(func(o any) (any, error) { // these fail only once it runs
			h.Trim(typed[T](o))
			return o, nil
		})
		handler, _ := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(now any) { h.changed(nil, now) },
			UpdateFunc: h.changed,
			DeleteFunc: func(old any) { h.changed(old, nil) },
		})
		w.synced = append(w.synced, handler.HasSyncedChecker())
		s = append(s, informer.GetIndexer())
		w.Go(informer.RunWithContext)
	}
	return s
}

// typed returns nil for nil.
func typed[T Object](o any) T {
	if tombstone, ok := o.(cache.DeletedFinalStateUnknown); ok {
		o = tombstone.Obj
	}
	object, _ := o.(T)
	return object
}

// All returns the objects in no order.
func (s Store[T]) All() (found []T) {
	for _, indexer := range s {
		for _, o := range indexer.List() {
			found = append(found, typed[T](o))
		}
	}
	return found
}

// Under returns the objects that have one of [Handling.Keys].
func (s Store[T]) Under(key string) (found []T) {
	for _, indexer := range s {
		objects, _ := indexer.ByIndex(byKeys, key)
		for _, o := range objects {
			found = append(found, typed[T](o))
		}
	}
	return found
}

// Get returns the object with a "namespace/name", or just a name if it has no namespace, or nil.
func (s Store[T]) Get(key string) (found T) {
	for _, indexer := range s {
		if o, ok, _ := indexer.GetByKey(key); ok {
			found = typed[T](o)
		}
	}
	return found
}

// strictListWatch lists and watches, and calls fail at any error but those that a new list cures.
type strictListWatch struct {
	*cache.ListWatch
	resource string
	fail     func(error)
}

// IsWatchListSemanticsUnSupported keeps to list and watch, where errors mean the same on every version of the server.
func (strictListWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (w strictListWatch) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	options.ResourceVersion = "" // any other may be answered from a stale cache, and remove what exists
	list, err := w.ListWatch.ListWithContext(ctx, options)
	return list, w.check("list", err)
}

func (w strictListWatch) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	stream, err := w.ListWatch.WatchWithContext(ctx, options)
	return stream, w.check("watch", err)
}

func (w strictListWatch) check(verb string, err error) error {
	if err != nil && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
		w.fail(fmt.Errorf("%s %s: %w", verb, w.resource, err))
	}
	return err
}
