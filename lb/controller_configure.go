package lb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/resolve"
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
	var f faults
	fixed := func(field, was, is string) {
		if was != is {
			f.add(field, fmt.Errorf("cannot change from %.300q without a restart", was))
		}
	}
	present := c.store.view().settings()
	fixed("state_dir", present.StateDir, config.StateDir)
	fixed("haproxy.binary", present.HAProxy.Binary, config.HAProxy.Binary)
	fixed("haproxy.base_config", present.HAProxy.BaseConfig, config.HAProxy.BaseConfig)
	fixed("haproxy.master_socket", present.HAProxy.MasterSocket, config.HAProxy.MasterSocket)
	if p, ours := c.host.(*haproxy.Process); ours && p.Stdout == nil && config.AccessLog == "stdout" {
		f.add("access_log", errors.New("cannot change to stdout without a restart"))
	}
	return config, f.err()
}

// configure puts a prepared config in force. The first of a process is its start.
func (c *Controller) configure(ctx context.Context, config Config, start bool) (Revision, error) {
	var stored []string
	var cold bool
	if start {
		stored, cold = c.surveyStart()
	}
	loaded, err := c.loadConfig(ctx, config, stored...)
	if err != nil {
		return 0, err
	}
	cause := "the config changed"
	if start {
		cause = "start-up"
		loaded.boot, loaded.cold = c.boot, cold
		c.dropUnbindable()
	}
	c.configuring.Lock()
	revision, stopping, err := c.commitConfig(loaded, cause, start)
	c.configuring.Unlock()
	for _, f := range stopping {
		select {
		case <-f.done:
		case <-ctx.Done():
		}
	}
	return revision, err
}

// A loadedConfig has all that is slow to get, so that it can be stored with no I/O under a lock.
type loadedConfig struct {
	Config
	// sourceNames are those of Sources, in the same order.
	sourceNames  []string
	names        resolve.Answers
	certificates []parsedCertificate
	unreadFiles  []rejection
	followed     *followedConfig
	noLua        bool
	// These are for the first config. A start is cold unless HAProxy has served on since the last Controller stopped.
	boot string
	cold bool
}

// surveyStart returns the stored host names whose last answers will not do, as addresses, and whether the start is cold.
func (c *Controller) surveyStart() (addresses []string, cold bool) {
	v := c.store.view()
	last := v.settings()
	// After a reboot, an HAProxy that the system runs is there already, with the addresses from before.
	cold = last != nil && (!c.host.Running() || last.Boot != "" && last.Boot != c.boot)
	addresses = c.loginAddresses(v.loginHosts())
	if cold {
		addresses = append(addresses, v.namedAddresses()...)
	}
	return addresses, cold
}

// loadConfig takes more addresses to look up.
func (c *Controller) loadConfig(ctx context.Context, config Config, addresses ...string) (_ loadedConfig, err error) {
	followed := config.follow()
	if followed != nil {
		if config, err = config.readNamedFiles(nil); err != nil {
			return loadedConfig{}, err
		}
		followed.read = config
	}
	return c.loadRead(ctx, config, followed, addresses)
}

// loadRead is loadConfig for a config whose named files have been read.
func (c *Controller) loadRead(ctx context.Context, config Config, followed *followedConfig, more []string) (loadedConfig, error) {
	addresses := slices.Concat(more, addressesOf(config.Services), c.newLoginAddresses(config.Services...))
	names, err := c.lookup.All(ctx, addresses)
	if err != nil {
		return loadedConfig{}, err
	}
	loaded := loadedConfig{Config: config, names: names, followed: followed, noLua: c.noLua}
	loaded.certificates, loaded.unreadFiles = c.store.view().readCertificateFiles(config.Listeners)
	for _, s := range config.Sources {
		loaded.sourceNames = append(loaded.sourceNames, s.Name())
	}
	return loaded, context.Cause(ctx)
}

// commitConfig stores a config, and starts and stops its sources. It returns those that it has told to stop.
// The caller holds c.configuring.
func (c *Controller) commitConfig(config loadedConfig, cause string, start bool) (Revision, []*feed, error) {
	defer c.configs.Add(1)
	var result configured
	revision, err := c.store.update(origin{caller: configOwner, cause: cause}, func(tx *txn) error {
		result = tx.configure(config, start)
		return nil
	})
	if err != nil {
		return 0, nil, err
	}

	c.followed.Store(config.followed)
	stopping := c.feeds.set(c, config.sourceNames, config.Sources)
	for _, name := range result.goneSources {
		c.problems.forget(name)
	}
	badServices := c.problems.reject(configOwner, "", result.badServices)
	badFiles := c.problems.reject(fileOwner, "", result.badFiles)
	return revision, stopping, errors.Join(badServices, badFiles)
}
