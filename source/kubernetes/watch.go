package kubernetes

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// A watcher runs informers. Its context ends when one of them loses the API
// server: left alone they would retry in silence, and nobody would be told.
type watcher struct {
	ctx        context.Context
	fail       context.CancelCauseFunc
	group      sync.WaitGroup
	namespaces []string
	synced     []cache.DoneChecker
}

func newWatcher(ctx context.Context, namespaces []string) *watcher {
	sorted := slices.Sorted(slices.Values(namespaces))
	w := &watcher{namespaces: slices.Compact(sorted)}
	if len(namespaces) == 0 || slices.Contains(namespaces, metav1.NamespaceAll) {
		w.namespaces = []string{metav1.NamespaceAll}
	}
	w.ctx, w.fail = context.WithCancelCause(logr.NewContext(ctx, logr.Discard()))
	return w
}

func (w *watcher) stop() {
	w.fail(nil)
	w.group.Wait()
}

// An object is a pointer to one of the API's types.
type object interface {
	runtime.Object
	metav1.Object
}

// A store has the objects of one kind, in a cache for each namespace that is followed. They must not be changed.
type store[T object] []cache.Indexer

const byService = "service"

// serviceKey is the "namespace/name" of the Service that an EndpointSlice belongs to.
func serviceKey(o metav1.Object) string {
	return o.GetNamespace() + "/" + o.GetLabels()[discoveryv1.LabelServiceName]
}

// A changeFunc is given an object's old and new versions, of which one may be nil.
type changeFunc func(old, now metav1.Object)

// follow starts informers on the objects of a resource that match a field selector.
func follow[T object](w *watcher, client rest.Interface, resource, fields string, changed changeFunc) (s store[T]) {
	selectFields := func(o *metav1.ListOptions) { o.FieldSelector = fields }
	for _, namespace := range w.namespaces {
		example, _ := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
		listWatch := strictListWatch{
			ListWatch: cache.NewFilteredListWatchFromClient(client, resource, namespace, selectFields),
			resource:  resource,
			fail:      w.fail,
		}
		informer := cache.NewSharedIndexInformer(listWatch, example, 0, cache.Indexers{
			byService: func(o any) ([]string, error) { return []string{serviceKey(metaOf(o))}, nil },
		})
		_ = informer.SetTransform(func(o any) (any, error) { // these fail only once it runs
			metaOf(o).SetManagedFields(nil)
			return o, nil
		})
		handler, _ := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(now any) { changed(nil, metaOf(now)) },
			UpdateFunc: func(old, now any) { changed(metaOf(old), metaOf(now)) },
			DeleteFunc: func(old any) { changed(metaOf(old), nil) },
		})
		w.synced = append(w.synced, handler.HasSyncedChecker())
		s = append(s, informer.GetIndexer())
		w.group.Go(func() { informer.RunWithContext(w.ctx) })
	}
	return s
}

func metaOf(o any) metav1.Object {
	if tombstone, ok := o.(cache.DeletedFinalStateUnknown); ok {
		o = tombstone.Obj
	}
	meta, _ := o.(metav1.Object)
	return meta
}

func (s store[T]) collect(find func(cache.Indexer) []any) (found []T) {
	for _, indexer := range s {
		for _, o := range find(indexer) {
			if typed, ok := o.(T); ok {
				found = append(found, typed)
			}
		}
	}
	return found
}

func (s store[T]) all() []T { return s.collect(cache.Indexer.List) }

func (s store[T]) ofService(key string) []T {
	return s.collect(func(i cache.Indexer) []any {
		found, _ := i.ByIndex(byService, key)
		return found
	})
}

// get returns the object with a "namespace/name", or nil.
func (s store[T]) get(key string) (found T) {
	for _, indexer := range s {
		if o, ok, _ := indexer.GetByKey(key); ok {
			found, _ = o.(T)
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
