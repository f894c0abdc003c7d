package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/lb/spec"
)

// Settings are the plain values of a config. Their JSON is part of the state file's format.
type Settings struct {
	StateDir        string                `json:"state_dir,omitempty"`
	Readd           spec.ReaddMode        `json:"readd,omitempty"`
	ReloadInterval  time.Duration         `json:"reload_interval,omitempty"`
	AuditInterval   time.Duration         `json:"audit_interval,omitempty"`
	AccessLog       string                `json:"access_log,omitempty"`
	AccessLogFormat spec.LogFormat        `json:"access_log_format,omitempty"`
	RequestID       string                `json:"request_id,omitempty"`
	Snippets        spec.Snippets         `json:"snippets,omitzero"`
	HAProxy         spec.HAProxy          `json:"haproxy,omitzero"`
	ACME            spec.ACME             `json:"acme,omitzero"`
	Listeners       []spec.Listener       `json:"listeners,omitempty"`
	RuleSets        map[string]spec.Rules `json:"rule_sets,omitempty"`

	SourceOptions map[string]spec.SourceOptions `json:"-"`
}

// A Config is a valid config, with its defaults filled in and the files that it names read.
type Config struct {
	Settings
	Services []spec.Service
	// Sources has the name of each source, and Unserved the default for [spec.Timeouts.Unserved] of each that has one.
	Sources  []string
	Unserved map[string]time.Duration
	// UnreadUsers says, by path, why each list of users that a service still names could not be read.
	UnreadUsers map[string]error
	// Start is whether it is the first config of this process.
	Start bool
}

// A LoadedConfig has all that is slow to get, so that it can be stored with no I/O under a lock.
type LoadedConfig struct {
	Config
	names        address.Answers
	certificates []parsedCertificate
	unreadFiles  []rejection
	noLua        bool
	// These are for a start, which is cold unless HAProxy has served on since the last Controller stopped.
	boot string
	cold bool
}

// LoadConfig looks up a config's host names, and reads its certificate files. It fails only if ctx ends.
func (s *Store) LoadConfig(ctx context.Context, config Config) (LoadedConfig, error) {
	loaded := LoadedConfig{Config: config, noLua: haproxy.LacksLua(s.Host), boot: s.Boot}
	addresses := slices.Concat(addressesOf(config.Services), s.newLoginAddresses(config.Services...))
	addresses = append(addresses, s.loginAddresses(loginHostsIn(config.RuleSets))...)
	v := s.View()
	if last := v.Setup(); config.Start && last != nil {
		// After a reboot, an HAProxy that the system runs is there already, with the addresses from before.
		loaded.cold = !s.Host.Running() || last.Boot != "" && last.Boot != s.Boot
		addresses = append(addresses, s.loginAddresses(v.loginHosts())...)
	}
	if loaded.cold { // the last answers for the endpoints' names will not do
		addresses = append(addresses, v.namedAddresses()...)
	}

	var err error
	if loaded.names, err = s.Lookup.All(ctx, addresses); err != nil {
		return LoadedConfig{}, err
	}
	loaded.certificates, loaded.unreadFiles = s.View().readCertificateFiles(config.Listeners)
	return loaded, context.Cause(ctx)
}

// Configure puts a config in force. What is rejected alone comes as an error beside the revision.
func (s *Store) Configure(config LoadedConfig, cause string) (spec.Revision, error) {
	if config.Start {
		s.dropUnbindable()
	}
	s.configuring.Lock()
	defer s.configuring.Unlock()
	defer s.configs.Add(1)

	var result configured
	if last := s.View().Setup(); !config.Start && !isSameClient(last.dnsClient, config.ACME.DNS.Client) {
		defer s.hurry.now() // new credentials may well be the cure
	}
	revision, err := s.update(origin{caller: ConfigOwner, cause: cause}, func(tx *txn) error {
		result = tx.configure(config)
		return nil
	})
	if err != nil {
		return 0, err
	}
	for _, name := range result.goneSources {
		s.problems.Forget(name)
	}
	badServices := s.problems.reject(ConfigOwner, result.badServices)
	badFiles := s.problems.reject(fileOwner, result.badFiles)
	return revision, errors.Join(badServices, badFiles)
}

// configured is what came of storing a config.
type configured struct {
	badServices, badFiles []rejection
	goneSources           []string
}

func (tx *txn) configure(config LoadedConfig) (result configured) {
	tx.unreadUsers = config.UnreadUsers
	tx.setUp(config)
	result.goneSources = tx.setSources(config.Sources)
	if config.Start {
		tx.noteStart(config)
	}
	tx.locateLogins(loginHostsIn(config.RuleSets), config.names)
	result.badServices = tx.replace(ConfigOwner, config.Services, config.names, nil)
	result.badFiles = slices.Concat(config.unreadFiles, tx.replaceCertificates(ConfigOwner, config.certificates, false))
	return result
}

// noteStart takes in what may have changed while no Controller ran.
func (tx *txn) noteStart(config LoadedConfig) {
	s := *tx.Setup()
	s.Boot = config.boot
	settings.Put(tx, &s)
	if config.cold {
		tx.keepLoginHosts(nil)
		tx.doubtAll(config.names)
	}
	tx.locateLogins(tx.loginHosts(), config.names)
}

// setSources notes which owners are sources, and removes the rows of those that no longer are.
func (tx *txn) setSources(names []string) (gone []string) {
	for _, name := range names {
		if !tx.IsSource(name) {
			sources.Put(tx, &sourceRow{Name: name})
		}
	}
	for _, row := range sources.List(tx, primary) {
		if !slices.Contains(names, row.Name) {
			sources.Delete(tx, row)
			tx.replace(row.Name, nil, nil, nil)
			tx.replaceCertificates(row.Name, nil, false)
			tx.replaceListeners(row.Name, nil, false)
			gone = append(gone, row.Name)
		}
	}
	return gone
}
