package kubernetes

import (
	"sync"

	"k8s.io/client-go/tools/cache"

	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/set"
)

// A lookup finds the objects of one kind by their keys, and remembers what it was asked for, found or not.
// A plan depends on no other object of that kind, so a change to one of those needs no new plan.
type lookup[T api.Object] struct {
	store api.Store[T]

	mu    sync.Mutex
	asked set.Set[string]
}

// get notes the key first, so that a change is either in what it returns, or is seen to matter.
func (l *lookup[T]) get(key string) T {
	l.mu.Lock()
	l.asked.Add(key)
	l.mu.Unlock()
	return l.store.Get(key)
}

// forget is for the beginning of a plan.
func (l *lookup[T]) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asked = nil
}

func (l *lookup[T]) wasAsked(o T) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.asked.Has(cache.MetaObjectToName(o).String())
}
