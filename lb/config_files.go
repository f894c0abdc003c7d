package lb

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	clone "github.com/huandu/go-clone/generic"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/htpasswd"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/internal/textfile"
	"github.com/lbctl/lbctl/internal/wake"
)

// namedFiles returns the paths of the files that are read into a config: of users, of clients' authorities, and of error pages.
func (c Config) namedFiles() (paths []string) {
	for _, l := range c.Listeners {
		paths = append(paths, l.ClientCAFile)
		paths = slices.AppendSeq(paths, maps.Values(l.ErrorPageFiles))
	}
	add := func(r *Rules) {
		paths = slices.AppendSeq(paths, maps.Values(r.ErrorPageFiles))
		if r.BasicAuth != nil {
			paths = append(paths, r.BasicAuth.File)
		}
	}
	for _, r := range c.RuleSets {
		add(&r)
	}
	for i := range c.Services {
		for _, r := range c.Services[i].AllRules() {
			add(r)
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// A readConfig is a Config with the contents of the files that it names in their place.
type readConfig struct {
	Config
	// given is the config as it came. paths are the files that it names, and version is theirs from just before they were read.
	given   Config
	paths   []string
	version string
	// unreadUsers says why each list of users could not be read. The store rejects its service or route alone.
	unreadUsers map[string]error
	// fault is why any other file could not be.
	fault error
}

// readNamedFiles reads a config's files. For one that cannot be read, it takes what an earlier
// reading of the same config had, if one is given.
func readNamedFiles(config Config, earlier *readConfig) *readConfig {
	paths := config.namedFiles()
	if len(paths) == 0 {
		return &readConfig{Config: config}
	}
	c := &readConfig{Config: config, given: config, paths: paths, version: textfile.Version(paths)}
	c.given.Services = clone.Slowly(config.Services)
	c.given.Sources = slices.Clone(config.Sources)
	c.Services = clone.Slowly(config.Services)
	c.Listeners = slices.Clone(config.Listeners)
	c.unreadUsers = map[string]error{}

	var f fault.List
	for i := range c.Listeners {
		err := readListenerFiles(&c.Listeners[i])
		f.AddAt("listeners", i, err)
		if err != nil && earlier != nil {
			c.Listeners[i] = earlier.Listeners[i]
		}
	}
	c.RuleSets = maps.Clone(config.RuleSets)
	for name := range c.RuleSets {
		f.Add("rule_sets."+name, c.readRuleSet(name, earlier))
	}
	for i := range c.Services {
		for j, r := range c.Services[i].AllRules() {
			r.BasicAuth = c.readUsers(r.BasicAuth)
			pages, err := textfile.ReadPages(r.ErrorPages, r.ErrorPageFiles)
			f.Add(fmt.Sprintf("services[%d].error_page_files", i), err)
			if err != nil && earlier != nil {
				pages = earlier.Services[i].AllRules()[j].ErrorPages
			}
			r.ErrorPages, r.ErrorPageFiles = pages, nil
		}
	}
	c.fault = f.Err()
	return c
}

// readRuleSet leaves the name of a list of users in a set that has lost its last user, or has never had one.
// The store then closes the routes that use the set.
func (c *readConfig) readRuleSet(name string, earlier *readConfig) error {
	var f fault.List
	var last Rules
	if earlier != nil {
		last = earlier.RuleSets[name]
	}
	r := c.RuleSets[name]
	r.BasicAuth = c.readUsers(r.BasicAuth)
	if a := r.BasicAuth; a != nil && a.File != "" && earlier != nil && !errors.Is(c.unreadUsers[a.File], htpasswd.ErrNoUsers) {
		f.Add("basic_auth.file", c.unreadUsers[a.File])
		r.BasicAuth = last.BasicAuth
	}
	pages, err := textfile.ReadPages(r.ErrorPages, r.ErrorPageFiles)
	f.Add("error_page_files", err)
	if err != nil {
		pages = last.ErrorPages
	}
	r.ErrorPages, r.ErrorPageFiles = pages, nil
	c.RuleSets[name] = r
	return f.Err()
}

func readListenerFiles(l *Listener) (err error) {
	var f fault.List
	if l.ClientCAFile != "" {
		l.ClientCA, err = certs.ReadAuthorities(l.ClientCAFile)
		f.Add("client_ca_file", err)
	}
	l.ErrorPages, err = textfile.ReadPages(l.ErrorPages, l.ErrorPageFiles)
	l.ErrorPageFiles = nil
	f.Add("error_page_files", err)
	return f.Err()
}

func (c *readConfig) readUsers(a *BasicAuth) *BasicAuth {
	if a == nil || a.File == "" {
		return a
	}
	lines, err := htpasswd.Read(a.File)
	if err != nil {
		c.unreadUsers[a.File] = err
		return &BasicAuth{File: a.File}
	}
	return &BasicAuth{Users: slices.Concat(a.Users, lines), Realm: a.Realm}
}

// followNamedFiles puts the config in force again whenever a file that it names changes, until ctx ends.
func (c *Controller) followNamedFiles(ctx context.Context) {
	for wake.Pause(ctx, store.FilePoll) {
		if last := c.followed.Load(); last != nil && textfile.Version(last.paths) != last.version {
			c.reconfigure(ctx, last)
		}
		var err error
		if last := c.followed.Load(); last != nil && last.fault != nil {
			err = fmt.Errorf("the last good one stays in force: %w", last.fault)
		}
		c.store.Problems().Set(ProblemRejected, "config files", err)
	}
}

// reconfigure takes each file that can be read, so that a missing page does not keep a user in who has been taken out.
func (c *Controller) reconfigure(ctx context.Context, last *readConfig) {
	next := readNamedFiles(last.given, last)
	loaded, err := c.store.LoadConfig(ctx, next.forStore(false))
	c.configuring.Lock()
	defer c.configuring.Unlock()
	if err == nil && c.followed.Load() == last { // or else a newer config has come meanwhile
		_, _, _ = c.commitConfig(next, loaded, "a file that the config names changed") // a rejection shows as a problem
	}
}
