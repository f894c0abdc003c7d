package lb

import (
	"context"
	"errors"
	"fmt"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/store"
)

// ConfigureContext replaces the listeners, the settings, the sources, and the services
// of the owner "config". It undoes no drain, stop or hold. A source that is the
// same value as before runs on.
//
// A service with bad settings or routes is rejected alone, as by [Sink.ReplaceContext].
// With any other error, nothing has changed. StateDir, Binary, BaseConfig and
// MasterSocket cannot change, and Logger is ignored.
//
// It first looks up host names and reads certificate files, and fails if ctx ends by
// then. After the change it waits, until ctx ends, for the sources that are gone to stop.
func (c *Controller) ConfigureContext(ctx context.Context, config Config) (Revision, error) {
	config, err := c.prepareNext(config)
	if err != nil {
		return 0, err
	}
	return c.configure(ctx, config, false)
}

// prepareNext prepares a config that is to replace the present one.
func (c *Controller) prepareNext(config Config) (Config, error) {
	config, err := prepare(config)
	if err != nil {
		return config, err
	}
	var f fault.List
	fixed := func(field, was, is string) {
		if was != is {
			f.Add(field, fmt.Errorf("cannot change from %.300q without a restart", was))
		}
	}
	present := c.store.View().Setup()
	fixed("state_dir", present.StateDir, config.StateDir)
	fixed("haproxy.binary", present.HAProxy.Binary, config.HAProxy.Binary)
	fixed("haproxy.base_config", present.HAProxy.BaseConfig, config.HAProxy.BaseConfig)
	fixed("haproxy.master_socket", present.HAProxy.MasterSocket, config.HAProxy.MasterSocket)
	if p, ours := c.store.Host.(*haproxy.Process); ours && p.Stdout == nil && config.AccessLog == "stdout" {
		f.Add("access_log", errors.New("cannot change to stdout without a restart"))
	}
	return config, f.Err()
}

// configure puts a prepared config in force. The first of a process is its start.
func (c *Controller) configure(ctx context.Context, config Config, start bool) (Revision, error) {
	read := readNamedFiles(config, nil)
	if read.fault != nil {
		return 0, read.fault
	}
	loaded, err := c.store.LoadConfig(ctx, read.forStore(start))
	if err != nil {
		return 0, err
	}
	cause := "the config changed"
	if start {
		cause = "start-up"
	}

	c.configuring.Lock()
	revision, stopping, err := c.commitConfig(read, loaded, cause)
	c.configuring.Unlock()
	for _, f := range stopping {
		select {
		case <-f.done:
		case <-ctx.Done():
		}
	}
	return revision, err
}

// commitConfig stores a config, and starts and stops its sources. It returns the sources that it has told to stop.
// The caller holds c.configuring.
func (c *Controller) commitConfig(read *readConfig, loaded store.LoadedConfig, cause string) (Revision, []*feed, error) {
	revision, err := c.store.Configure(loaded, cause)
	if err != nil && !errors.Is(err, ErrRejected) {
		return 0, nil, err
	}
	if len(read.paths) > 0 {
		c.followed.Store(read)
	} else {
		c.followed.Store(nil)
	}
	return revision, c.feeds.set(c.store, loaded.Sources, read.Sources), err
}

// forStore returns the config as plain data.
func (c *readConfig) forStore(start bool) store.Config {
	out := store.Config{
		Settings: store.Settings{
			StateDir:        c.StateDir,
			Readd:           c.Readd,
			ReloadInterval:  c.ReloadInterval,
			AuditInterval:   c.AuditInterval,
			AccessLog:       c.AccessLog,
			AccessLogFormat: c.AccessLogFormat,
			RequestID:       c.RequestID,
			Snippets:        c.Snippets,
			HAProxy:         c.HAProxy,
			ACME:            c.ACME,
			Listeners:       c.Listeners,
			RuleSets:        c.RuleSets,
			SourceOptions:   c.SourceOptions,
		},
		Services:    c.Services,
		Unserved:    unservedBySource(c.Sources),
		UnreadUsers: c.unreadUsers,
		Start:       start,
	}
	for _, s := range c.Sources {
		out.Sources = append(out.Sources, s.Name())
	}
	return out
}
