// Package dns is an [lb.Source] that takes services' endpoints from A, AAAA and SRV records.
//
// It asks again when an answer's TTL runs out. A look-up that fails, or finds
// no such name, keeps the last answer and raises source-failing. It gives
// endpoints alone: another owner, such as the config, defines their services.
package dns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// Options configure the source.
type Options struct {
	Records []Record
	// Servers are tried in turn, each as "IP" or "IP:port". Default: those in /etc/resolv.conf, with its search list.
	Servers []string
	// MinTTL and MaxTTL bound the time between look-ups of a name. Default: 1s and 5m.
	MinTTL, MaxTTL time.Duration
}

// Record is a name whose answers are the endpoints of a service.
type Record struct {
	Service, Name string
	// Type defaults to [SRV] without a Port, and to both [A] and [AAAA] with one.
	Type Type
	// Port is the endpoints' port. SRV records have their own.
	Port int
}

// Type is a type of record.
type Type string

// The types of record. Of SRV records, those with the lowest priority take the traffic, and the rest are backups.
const (
	A    Type = "a"
	AAAA Type = "aaaa"
	SRV  Type = "srv"
)

// New returns a source with the given name, which owns what it reports.
func New(name string, options Options) lb.Source {
	options.Records = slices.Clone(options.Records)
	options.Servers = slices.Clone(options.Servers)
	options.MinTTL = cmp.Or(options.MinTTL, time.Second)
	options.MaxTTL = cmp.Or(options.MaxTTL, 5*time.Minute)
	return &source{name: name, resolvConf: "/etc/resolv.conf", Options: options}
}

type source struct {
	name       string
	resolvConf string
	Options
}

func (s *source) Name() string { return s.name }

// An answer is the latest on one record.
type answer struct {
	record    int
	endpoints []lb.Endpoint
	// emptyTargets are the targets of SRV records that have no address.
	emptyTargets []string
	err          error
}

// errNoAnswerYet holds the place of a first answer that is slow, so that the other records need not wait for it.
var errNoAnswerYet = errors.New("no answer yet")

func (s *source) Run(ctx context.Context, sink lb.Sink) error {
	var pollers sync.WaitGroup
	defer pollers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	updates := make(chan answer)
	answers := make([]answer, len(s.Records))
	for i := range s.Records {
		answers[i].err = errNoAnswerYet
		pollers.Go(func() { s.poll(ctx, i, updates) })
	}

	// The first report waits for every record's answer, but only for a second.
	firstReport := time.After(time.Second)
	unanswered := func(a answer) bool { return errors.Is(a.err, errNoAnswerYet) }
	for {
		select {
		case <-ctx.Done():
			return nil
		case a := <-updates:
			answers[a.record] = a
		case <-firstReport:
			firstReport = nil
		}
		if firstReport != nil && slices.ContainsFunc(answers, unanswered) {
			continue
		}
		if err := s.report(ctx, sink, answers); err != nil {
			return err
		}
	}
}

// poll looks one record up until ctx ends. With a failure it sends the last good endpoints.
func (s *source) poll(ctx context.Context, record int, updates chan<- answer) {
	retry := backoff.ExponentialBackOff{
		InitialInterval:     s.MinTTL,
		MaxInterval:         min(s.MaxTTL, 30*time.Second),
		Multiplier:          2,
		RandomizationFactor: 0.2,
	}
	r := &resolver{record: s.Records[record]}
	for {
		f := s.lookUp(ctx, r)
		pause := s.lifetime(f)
		switch {
		case f.err == nil:
			retry.Reset()
		case f.matched: // the part that did not fail keeps to its TTL
			pause = min(pause, retry.NextBackOff())
		default:
			pause = retry.NextBackOff()
		}
		select {
		case updates <- answer{record: record, endpoints: r.last.endpoints, emptyTargets: r.last.emptyTargets, err: f.err}:
		case <-ctx.Done():
		}
		if !wake.Pause(ctx, pause) {
			return
		}
	}
}

func (s *source) lookUp(ctx context.Context, r *resolver) finding {
	conf, err := s.config()
	if err != nil {
		return finding{err: err}
	}
	return r.resolve(ctx, conf)
}

// lifetime is how long a finding holds. An empty one is soon checked again, since its service is down meanwhile.
func (s *source) lifetime(f finding) time.Duration {
	const emptyTTL = 5 * time.Second
	ttl := time.Duration(f.ttl) * time.Second
	if len(f.endpoints) == 0 {
		ttl = min(ttl, emptyTTL)
	}
	return max(min(ttl, s.MaxTTL), s.MinTTL)
}

func (s *source) report(ctx context.Context, sink lb.Sink, answers []answer) error {
	r := &roster.Roster{}
	seen := map[[2]string]bool{}
	failing := map[string]bool{}
	for i, a := range answers {
		record := s.Records[i]
		if a.err != nil {
			failing[record.Service] = true
			r.Incomplete = errors.Join(r.Incomplete, fmt.Errorf("look up %s: %w", record.Name, a.err))
		}
		for _, target := range a.emptyTargets {
			r.Pass(record.Service, target, "it is a target of "+record.Name+", and has no address")
		}
		part := lb.Service{Name: record.Service}
		for _, e := range a.endpoints {
			if key := [2]string{record.Service, e.ID}; !seen[key] {
				seen[key] = true
				part.Endpoints = append(part.Endpoints, e)
			}
		}
		r.Add(record.Name, part)
	}
	if err := r.Send(ctx, sink, "dns"); err != nil || r.Incomplete == nil {
		return err
	}
	for _, service := range r.Services { // one name's failure must not keep the others' old addresses
		if !failing[service.Name] {
			_, _ = sink.ReplaceEndpointsContext(ctx, service.Name, service.Endpoints) // Send has already met any error
		}
	}
	return nil
}
