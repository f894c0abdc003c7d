package api

import (
	"context"
	"fmt"

	"k8s.io/client-go/tools/cache"
)

// Informer is someone else's, who also runs it.
type Informer interface {
	AddEventHandler(cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// Mirror is [Follow] on someone else's informer. It shares that informer's objects, and so trims none.
func Mirror[T Object](w *Watcher, informer Informer, h Handling[T]) Store[T] {
	indexer := cache.NewIndexer(cache.DeletionHandlingMetaNamespaceKeyFunc, h.indexers())
	put := func(old, now any) {
		if _, fits := now.(T); !fits {
			w.Fail(fmt.Errorf("an informer that is to have %T has %T", *new(T), now))
			return
		}
		_ = indexer.Update(now) // it fails only for an object with no name
		h.changed(old, now)
	}
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(now any) { put(nil, now) },
		UpdateFunc: put,
		DeleteFunc: func(old any) {
			_ = indexer.Delete(old)
			h.changed(old, nil)
		},
	})
	if err != nil {
		w.Fail(err)
		return nil
	}
	w.synced = append(w.synced, handler.HasSyncedChecker())
	w.Go(func(ctx context.Context) {
		<-ctx.Done()
		_ = informer.RemoveEventHandler(handler)
	})
	return Store[T]{indexer}
}
