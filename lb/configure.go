package lb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lbctl/lbctl/internal/haproxy"
)

// Configure replaces the listeners, the settings, the sources, and the services
// of the owner "config". It undoes no drain, stop or hold. A source that is the
// same value as before runs on.
//
// A service with bad settings or routes is rejected alone, as by [Sink.Replace].
// With any other error, nothing has changed. StateDir, Binary, BaseConfig and
// MasterSocket cannot change, and Logger is ignored.
func (c *Controller) Configure(config Config) (Revision, error) {
	config, err := c.successor(config)
	if err != nil {
		return 0, err
	}
	return c.configure(config, false)
}

// successor prepares a config that is to replace the present one.
func (c *Controller) successor(config Config) (Config, error) {
	config, err := prepare(config)
	if err != nil {
		return config, err
	}
	var f faults
	fixed := func(field, was, is string) {
		if was != is {
			f.add(field, fmt.Errorf("cannot change from %q without a restart", was))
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

func (c *Controller) configure(config Config, start bool) (Revision, error) {
	c.configuring.Lock()
	defer c.configuring.Unlock()
	by := origin{caller: configOwner, cause: "the config changed"}
	if start {
		by.cause = "start-up"
	}
	var result configured
	edit := c.configuration(config, start)
	revision, err := c.store.update(by, func(tx *txn) error {
		result = edit(tx)
		return nil
	})
	if err != nil {
		return 0, err
	}
	c.feeds.set(c, config.Sources)
	for _, name := range result.gone {
		c.problems.note(name, nil)
		_ = c.problems.reject(name, "", nil)
	}
	return revision, errors.Join(c.problems.reject(configOwner, "", result.services), c.problems.reject(fileOwner, "", result.files))
}

// configured has the services and certificate files that a config had wrong, and the sources that it no longer has.
type configured struct {
	services, files []rejection
	gone            []string
}

// configuration returns the edit that puts a config in force.
func (c *Controller) configuration(config Config, start bool) func(*txn) configured {
	names := c.lookup.All(context.Background(), addressesOf(config.Services))
	parsed, badFiles := c.store.view().readCertificateFiles(config.Listeners)
	return func(tx *txn) (result configured) {
		tx.setUp(config, start)
		result.gone = tx.setSources(config.Sources)
		result.services = tx.replace(configOwner, config.Services, names, nil)
		result.files = slices.Concat(badFiles, tx.replaceCertificates(configOwner, parsed, false))
		return result
	}
}
