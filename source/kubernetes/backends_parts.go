package kubernetes

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/lbctl/lbctl/internal/kube/parts"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/lb"
)

// objectKind is that of the keys of an embedder's objects.
const objectKind = "object"

// A joiner plans for one run of [Backends]. Objects are in one part if they name one service
// or certificate, or both have listeners. It implements [parts.Planner].
type joiner struct {
	*Backends
	tracker *tracker
	find    serviceFinder

	// wanted is the joiner's own copy of the objects.
	wanted  map[string]Desired
	parts   parts.Set[*joined]
	dropped []*joined
}

func (j *joiner) makePlan(changed []parts.Key) step {
	objects, number := j.takeObjects()
	j.dropped = nil
	made := j.parts.Update(j, append(changed, objects...))
	gone := j.dropped

	next := step{applied: func(revision lb.Revision) { j.applied(gone, made, number, revision) }}
	for _, p := range gone {
		next.gone = append(next.gone, &p.Plan)
	}
	for _, p := range made {
		next.made = append(next.made, &p.Plan)
	}
	return next
}

// takeObjects copies those that have changed, and returns their keys and the number of the last change.
func (j *joiner) takeObjects() (keys []parts.Key, number int) {
	b := j.Backends
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tracker != j.tracker { // a new run
		b.tracker, b.planned = j.tracker, nil
		for key := range b.objects {
			b.changed.Add(key)
		}
	}
	for key := range b.changed {
		keys = append(keys, parts.Key{Kind: objectKind, Name: key})
		delete(j.wanted, key)
		if desired, exists := b.objects[key]; exists {
			j.wanted[key] = desired
		}
	}
	b.changed = nil
	return keys, b.edits
}

func (j *joiner) IsMember(key parts.Key) bool {
	_, exists := j.wanted[key.Name]
	return exists && key.Kind == objectKind
}

func (j *joiner) Drop(p *joined) { j.dropped = append(j.dropped, p) }

func (j *joiner) Plan(members []parts.Key) (*joined, parts.Footprint) {
	var touched parts.Footprint
	var objects []Desired
	for _, key := range members {
		objects = append(objects, j.wanted[key.Name])
	}
	p := join(objects, func(key string) (*corev1.Service, error) {
		touched.Use(plan.KindOf[*corev1.Service](), key)
		return j.find(key)
	})
	if len(p.Listeners) > 0 {
		touched.Take("listeners", "") // any two may clash, by name or by address
	}
	for _, c := range p.Certificates {
		touched.Take("certificate", c.Name)
	}
	for _, s := range p.Services {
		touched.Take("service", s.Name)
	}
	for name := range p.splitTo {
		touched.Take("service", name)
	}
	return p, touched
}

func (b *Backends) applied(gone, made []*joined, number int, revision lb.Revision) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range gone {
		delete(b.planned, p)
	}
	for _, p := range made {
		b.planned.Add(p)
	}
	b.reported = number
	b.revision = revision
	b.progress.Broadcast()
}
