package haproxy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// Attached is an HAProxy that someone else runs. It may be in another container, so it is never sent a signal.
type Attached struct {
	Sockets
	Files
	// answered is when it last answered, or nil.
	answered atomic.Pointer[time.Time]
	// env is its environment, once it has told that.
	env map[string]string
}

// Attach returns the HAProxy behind a master socket, which need not be up.
func Attach(files Files, masterSocket string) *Attached {
	sockets := Sockets{Master: masterSocket, Admin: filepath.Join(files.Dir, render.AdminSocket)}
	files.Foreign = true
	return &Attached{Files: files, Sockets: sockets}
}

// Exchange implements [Host].
func (a *Attached) Exchange(ctx context.Context, to Target, lines ...string) ([]string, error) {
	replies, err := a.Sockets.Exchange(ctx, to, lines...)
	if err == nil {
		a.answered.Store(new(time.Now()))
	}
	return replies, err
}

// Running implements [Host]. Up to 3.0 the master takes no connection while it
// loads a config, however long that takes, so the worker's socket is tried too.
func (a *Attached) Running() bool {
	if err := tryDial(a.Master); err == nil || errors.Is(err, os.ErrPermission) {
		return true
	}
	err := tryDial(a.Admin)
	if err == nil {
		return true
	}
	gap := LoadLimit // we cannot use that socket, and so cannot tell
	if errors.Is(err, syscall.ECONNREFUSED) {
		gap = time.Second // it is being replaced, or its worker has exited
	}
	answered := a.answered.Load()
	return answered != nil && time.Since(*answered) < gap
}

func tryDial(socket string) error {
	conn, err := dial(socket)
	if err != nil {
		return err
	}
	return conn.Close()
}

// BaseConfig implements [Host]. Unless it was told the user's config, it asks HAProxy.
func (a *Attached) BaseConfig(ctx context.Context) *worker.BaseConfig {
	if a.env == nil {
		a.env = environment(ctx, a)
	}
	if a.Base != "" {
		a.readBase(expand(a.Base), a.env)
	} else if files, err := loadedFiles(ctx, a); err == nil {
		a.readBase(slices.DeleteFunc(files, func(path string) bool { return !filepath.IsAbs(path) }), a.env)
	}
	base := a.base.base
	base.Version = "" // whoever runs it reloads it after an edit
	return &base
}

// Start implements [Host].
func (a *Attached) Start() error { return errors.New("an attached HAProxy is not ours to start") }

// Stop implements [Host], and does nothing.
func (a *Attached) Stop(bool) error { return nil }

// Inspect implements [Host]. Its process ids may be another container's.
func (a *Attached) Inspect(int) Activity { return Activity{} }

// DescriptorLimit implements [Host], and cannot tell either.
func (a *Attached) DescriptorLimit(int) int { return 0 }

// Kill implements [Host].
func (a *Attached) Kill(...int) error { return errors.New("an attached HAProxy is not ours to kill") }

// Orphans implements [Host].
func (a *Attached) Orphans() []int { return nil }

// CopyAccessLog implements [Host].
func (a *Attached) CopyAccessLog(string) error {
	return errors.New("an attached HAProxy's output is not ours to read")
}

// Alerts implements [Host]. Its log is not ours to read.
func (a *Attached) Alerts() string { return "" }

// Retire implements [Host]. The worker exits once its idle clients have timed out too.
func (a *Attached) Retire(ctx context.Context, pid int) error {
	return shutDown(ctx, a, Target(pid), func(s session) bool { return s.frontend != "GLOBAL" })
}

// environment returns the current worker's, or nil.
func environment(ctx context.Context, host Host) map[string]string {
	replies, err := host.Exchange(ctx, Master, "@1 show env")
	if err != nil || !strings.Contains(replies[0], "HAPROXY_") {
		return nil
	}
	env := map[string]string{}
	for line := range strings.SplitSeq(replies[0], "\n") {
		name, value, _ := strings.Cut(line, "=")
		env[name] = value
	}
	return env
}

// MasterOptions returns what HAProxy's command line needs, for the user lbctl to use its master socket.
func MasterOptions(socket string) string { return "-S " + socket + ",mode,660,group,lbctl" }

// loadedFiles returns the configs that HAProxy was started with.
func loadedFiles(ctx context.Context, host Host) ([]string, error) {
	replies, err := host.Exchange(ctx, Master, "@1 show env HAPROXY_CFGFILES")
	if err != nil {
		return nil, err
	}
	list, ok := strings.CutPrefix(replies[0], "HAPROXY_CFGFILES=")
	if !ok {
		return nil, unexpected(replies[0])
	}
	return strings.Split(list, ";"), nil
}

// LoadsOurFile returns nil if a reload would read our config, and otherwise says what to change.
func (c Client) LoadsOurFile(ctx context.Context, g render.Global, masterSocket string) error {
	files, err := loadedFiles(ctx, c.Host)
	if err != nil {
		return err
	}
	ours := filepath.Join(g.Dir, render.ConfigFile)
	resolved, _ := filepath.EvalSymlinks(ours)
	for _, path := range files {
		target, _ := filepath.EvalSymlinks(path)
		if path == ours || target == resolved && target != "" {
			return nil
		}
	}
	return fmt.Errorf("HAProxy loads %s, and not lbctl's file: add \"-f %s\" to its command line, and restart it. "+
		"On Debian and Ubuntu, put this line in /etc/default/haproxy: EXTRAOPTS=\"%s -f %[2]s\"",
		strings.Join(files, " and "), ours, MasterOptions(masterSocket))
}
