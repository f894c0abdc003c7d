package daemon

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/input/watch"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/lb"
)

// A keeper keeps a Controller in step with the config file. It implements [httpapi.Daemon].
type keeper struct {
	path       string
	log        logrus.FieldLogger
	output     *output
	controller *lb.Controller
	// These are as the file had them at the start, and cannot change.
	stateDir string
	attached bool
	admin    config.Admin
	metrics  config.Metrics
	fleet    *config.Fleet
	program  *program

	// turn is held by the one read that is under way, and guards the fields after it.
	turn       chan struct{}
	file       watch.File
	references config.References
	parts      parts

	mu sync.Mutex
	// fault is why the file, as it was last read, is not in force.
	fault error
}

func open(path string, log logrus.FieldLogger) (*keeper, error) {
	data, err := config.Read(path)
	if err != nil {
		return nil, err
	}
	f, err := config.Parse(path, data)
	if err != nil && slices.Contains(f.References.Files, f.Admin.ReadTokenFile) {
		_, _ = httpapi.TokensOf(f.Admin) // it creates that file, which a route to the dashboard takes its token from
		f, err = config.Parse(path, data)
	}
	if err != nil {
		return nil, err
	}
	k := &keeper{
		path:       path,
		log:        log,
		turn:       make(chan struct{}, 1),
		file:       watch.File{Path: path},
		references: f.References,
		stateDir:   f.StateDir,
		attached:   f.HAProxy.MasterSocket != "",
		admin:      f.Admin,
		metrics:    f.Metrics,
		fleet:      f.Fleet,
		program:    &program{name: cmp.Or(f.HAProxy.Binary, "haproxy")},
	}
	k.file.Saw(data)
	k.logRejected(f)
	f.Logger = log
	k.controller, err = lb.New(k.parts.configFor(f))
	return k, err
}

// read applies the config file if it has changed, or a file that it has a value from, or if always is set.
func (k *keeper) read(ctx context.Context, always bool) {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return
	}
	if always || k.references.Changed() {
		k.file = watch.File{Path: k.path}
	}
	data, changed, err := k.file.Poll(config.Read)
	if !changed {
		return
	}
	if err == nil {
		err = k.apply(ctx, data)
	}
	k.setFault(err)
	if err != nil && ctx.Err() == nil {
		k.log.Errorf("the config file is ignored, and the last good one stays in force: %v", err)
	}
}

func (k *keeper) apply(ctx context.Context, data []byte) error {
	f, err := config.Parse(k.path, data)
	k.references = f.References
	if err == nil {
		err = k.checkReplacement(f)
	}
	if err != nil {
		return err
	}
	k.logRejected(f)
	k.setFault(nil) // first, so that nobody sees the old file's fault beside the new config
	_, err = k.controller.ConfigureContext(ctx, k.parts.configFor(f))
	if errors.Is(err, lb.ErrRejected) {
		return nil // the Controller reports it
	}
	return err
}

func (k *keeper) setFault(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fault = err
}

// checkReplacement refuses a change that needs a restart.
func (k *keeper) checkReplacement(f config.File) error {
	needsRestart := errors.New("cannot change without a restart")
	if f.Admin != k.admin {
		return &lb.FieldError{Field: "admin", Err: needsRestart}
	}
	if f.Metrics != k.metrics {
		return &lb.FieldError{Field: "metrics", Err: needsRestart}
	}
	if !reflect.DeepEqual(f.Fleet, k.fleet) {
		return &lb.FieldError{Field: "fleet", Err: needsRestart}
	}
	return nil
}

// logRejected logs, with their lines, the faults that the Controller will reject alone. It also logs the warnings.
func (k *keeper) logRejected(f config.File) {
	if f.Rejected != nil {
		k.log.Error(f.Rejected)
	}
	for _, warning := range append(config.Warnings(f.Config), f.Hints...) {
		k.log.Warn(warning)
	}
}

func (k *keeper) Parse(name string, data []byte) (lb.Config, error) {
	f, err := config.ParseProposal(k.path, name, data)
	if err == nil {
		err = k.checkReplacement(f)
	}
	return new(parts).configFor(f), err
}

func (k *keeper) ConfigFile() string { return k.path }

func (k *keeper) Problems(h lb.HAProxyStatus) []lb.Problem {
	problems := k.output.problems()
	if !k.attached { // or else the program that we find may not be the one that runs
		problems = append(problems, k.program.problems(h.Version)...)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.fault != nil {
		message := escape.Line(secret.Redact(k.fault.Error()))
		if errors.As(k.fault, new(config.Error)) {
			message += "; the last good file stays in force, but lbctl will not start on this one"
		}
		problems = append(problems, lb.Problem{Kind: lb.ProblemRejected, Subject: k.path, Message: message})
	}
	return problems
}

func (k *keeper) DroppedLines() uint64 { return k.output.dropped.Load() }
