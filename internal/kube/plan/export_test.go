package plan

import (
	"slices"

	"github.com/lbctl/lbctl/internal/kube/parts"
)

// Whole plans all the objects with some keys as one part, with what an earlier whole plan remembers, if that is not nil.
func Whole(in Input, keys []parts.Key, earlier *Part) *Part {
	var p Planner
	p.makeFrame(in)
	r := &round{Input: in, frame: p.frame}
	if earlier != nil {
		r.Drop(earlier)
	}
	whole, _ := r.Plan(slices.DeleteFunc(append(slices.Clone(keys), theFrame), func(key parts.Key) bool { return !r.IsMember(key) }))
	return whole
}
