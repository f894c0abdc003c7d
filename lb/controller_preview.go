package lb

import (
	"context"
)

// PreviewContext returns what [Controller.ConfigureContext] would do, and changes nothing.
// It cannot know what a new source would report.
func (c *Controller) PreviewContext(ctx context.Context, config Config) (Preview, error) {
	config, err := c.prepareNext(config)
	if err != nil {
		return Preview{}, err
	}
	read := readNamedFiles(config, nil)
	if read.fault != nil {
		return Preview{}, read.fault
	}
	loaded, err := c.store.LoadConfig(ctx, read.forStore(false))
	if err != nil {
		return Preview{}, err
	}
	return c.store.PreviewConfig(ctx, loaded)
}

// PreviewContext returns what [Sink.ReplaceContext] would do, and changes nothing.
func (s Sink) PreviewContext(ctx context.Context, snapshot Snapshot) (Preview, error) {
	loaded, err := s.load(ctx, snapshot)
	if err != nil {
		return Preview{}, err
	}
	return s.store.PreviewSnapshot(ctx, s.owner, loaded)
}
