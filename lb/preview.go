package lb

import (
	"context"
	"slices"

	"github.com/lbctl/lbctl/render"
)

// Preview is what a change would do.
type Preview struct {
	// Diff is the change to HAProxy's files, in the unified format, with secrets left out.
	Diff string `json:"diff"`
	// Reload says why it would need a reload or force one, and is empty if the socket would do.
	Reload []string `json:"reload"`
	// Rejected says what would not be in force. It does not cover what only HAProxy can judge.
	Rejected []Problem `json:"rejected"`
}

// Preview returns what [Controller.Configure] would do, and changes nothing. It cannot know what a new source would report.
func (c *Controller) Preview(config Config) (Preview, error) {
	config, err := c.successor(config)
	if err != nil {
		return Preview{}, err
	}
	configure := c.configuration(config, false)
	return c.preview(configOwner, func(tx *txn) []rejection {
		result := configure(tx)
		return append(result.services, result.files...)
	})
}

// Preview returns what Replace would do, and changes nothing.
func (s Sink) Preview(snapshot Snapshot) (Preview, error) {
	if err := s.checkSnapshot(snapshot); err != nil {
		return Preview{}, err
	}
	return s.c.preview(s.owner, s.c.replacement(s.owner, snapshot, nil))
}

func (c *Controller) preview(owner string, edit func(*txn) []rejection) (Preview, error) {
	var rejections []rejection
	before, after, err := c.store.rehearse(func(tx *txn) error {
		rejections = edit(tx)
		return nil
	})
	if err != nil {
		return Preview{}, err
	}
	base := readBaseConfig(context.Background(), before.settings().Config)
	plan, err := render.Diff(before.compileAll(c.store.secret).Config(base), after.compileAll(c.store.secret).Config(base))
	if err != nil {
		return Preview{}, err
	}
	p := Preview{Reload: append([]string{}, plan.Reload...), Rejected: []Problem{}}
	for e := range endpoints.All(after, byPendingReload) {
		if old := endpoints.Get(before, e.Service, e.ID, e.Owner); old != nil && old.Generation < e.Generation {
			p.Reload = append(p.Reload, e.name()+" would be re-added")
		}
	}
	for _, r := range rejections {
		p.Rejected = append(p.Rejected, r.problem(owner))
	}
	for _, name := range after.serviceNames() {
		known := before.rejected(name)
		p.Rejected = append(p.Rejected, slices.DeleteFunc(after.rejected(name), func(problem Problem) bool { return slices.Contains(known, problem) })...)
	}
	p.Diff, err = plan.Unified()
	return p, err
}
