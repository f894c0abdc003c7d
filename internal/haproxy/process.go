package haproxy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/render"
)

const (
	// lockFile holds the master's process id. HAProxy inherits a lock on it,
	// which tells whether it is alive even where the id has been used again.
	lockFile = "haproxy.pid"
	// logFile is HAProxy's standard error: a file, not a pipe, so that it outlives us.
	logFile    = "haproxy.log"
	maxLogSize = 8 << 20
)

// Process is a real HAProxy in master-worker mode. It runs in a session of its
// own, and serves on if this program dies.
type Process struct {
	Sockets
	Files
	// Stdout is HAProxy's standard output, if it is to have one.
	Stdout  *os.File
	NoLua   bool
	logRead int64
	// children are the processes that we have started, and have yet to reap.
	children []int
}

// NewProcess returns the HAProxy that runs, or will run, on files. It starts nothing.
func NewProcess(files Files) *Process {
	sockets := Sockets{
		Master: filepath.Join(files.Dir, "master.sock"),
		Admin:  filepath.Join(files.Dir, render.AdminSocket),
	}
	return &Process{Files: files, Sockets: sockets}
}

var versionPattern = regexp.MustCompile(`HA-?Proxy version (\d+)\.(\d+)`)

// Binary is HAProxy's program.
type Binary struct {
	Path string
	// Version is as the master gives it, such as 2.6.12-1+deb12u4.
	Version string
	// NoLua is whether it says that it was built without.
	NoLua bool
}

// Find returns an HAProxy that is recent enough.
func Find(ctx context.Context, binary string) (Binary, error) {
	path, err := exec.LookPath(binary)
	for _, dir := range []string{"/usr/local/sbin", "/usr/sbin"} { // not on most users' PATH
		if err != nil && !strings.Contains(binary, "/") {
			path, err = exec.LookPath(filepath.Join(dir, binary))
		}
	}
	if err != nil {
		return Binary{}, fmt.Errorf("HAProxy was not found at %q: "+
			"install HAProxy 2.6 or later (apt-get install haproxy), or set haproxy.binary", binary)
	}

	out, err := exec.CommandContext(ctx, path, "-vv").CombinedOutput()
	version := versionPattern.FindStringSubmatch(string(out))
	if err != nil {
		return Binary{}, fmt.Errorf("%s does not run as HAProxy: %w: -vv printed %.200q", path, err, out)
	}
	if version == nil {
		return Binary{}, fmt.Errorf("%s does not run as HAProxy: -vv printed %.200q", path, out)
	}
	major, _ := strconv.Atoi(version[1])
	minor, _ := strconv.Atoi(version[2])
	if major*100+minor < 206 {
		return Binary{}, fmt.Errorf("%s is HAProxy %d.%d, and 2.6 or later is needed", path, major, minor)
	}
	path, err = filepath.Abs(path)
	words := strings.Fields(string(out))
	return Binary{Path: path, Version: words[slices.Index(words, "version")+1], NoLua: slices.Contains(words, "-LUA")}, err
}

// LacksLua reports whether a host is known to. One that someone else runs may not be the program that we find.
func LacksLua(host Host) bool {
	p, ours := host.(*Process)
	return ours && p.NoLua
}

// Start implements [Host].
func (p *Process) Start() error {
	lock, err := os.OpenFile(filepath.Join(p.Dir, lockFile), os.O_CREATE|os.O_RDWR, 0o640)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another HAProxy is running in %s: %w", p.Dir, err)
	}
	if err := lock.Truncate(0); err != nil {
		return err
	}

	args := arguments(p.base.files, filepath.Join(p.Dir, render.ConfigFile), "-W", "-db", "-S", p.masterArgument())
	for _, orphan := range p.Orphans() { // it shares their ports, and then tells them to finish their work and exit
		args = append(args, "-sf", strconv.Itoa(orphan))
	}
	cmd := exec.Command(p.Binary, args...) //nolint:noctx // it must outlive any context of ours
	cmd.Env = slices.DeleteFunc(os.Environ(), isForSystemd)
	cmd.ExtraFiles = []*os.File{lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if p.Stdout != nil {
		cmd.Stdout = p.Stdout
	}
	if pipe, err := p.openAccessPipe(); err == nil { // or else CopyAccessLog says so
		defer func() { _ = pipe.Close() }()
		cmd.Stdout = pipe
	}
	// On a full disk, it runs with no log and no id on record.
	if log, err := os.OpenFile(filepath.Join(p.Dir, logFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o640); err == nil {
		defer func() { _ = log.Close() }()
		cmd.Stderr = log
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start HAProxy: %w", err)
	}
	_, _ = fmt.Fprintln(lock, cmd.Process.Pid)
	p.children = append(p.children, cmd.Process.Pid)
	return cmd.Process.Release()
}

func (p *Process) masterArgument() string { return p.Master + ",mode,600" }

// Running implements [Host]. If the lock has been deleted, the sockets still show that HAProxy is there.
func (p *Process) Running() bool {
	p.trimLog()
	p.reap()
	return p.isLocked() || tryDial(p.Master) == nil || tryDial(p.Admin) == nil
}

func (p *Process) isLocked() bool {
	lock, err := os.Open(filepath.Join(p.Dir, lockFile))
	if err != nil {
		return false
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB); err != nil {
		return true // HAProxy holds it
	}
	// Unlock by hand: a child that is being started elsewhere may share the descriptor for a moment.
	_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_UN)
	return false
}

// reap collects the processes that we started and that have exited.
func (p *Process) reap() {
	p.children = slices.DeleteFunc(p.children, func(pid int) bool {
		reaped, _ := syscall.Wait4(pid, nil, syscall.WNOHANG, nil)
		return reaped != 0
	})
}

func (p *Process) pid() (int, error) {
	path := filepath.Join(p.Dir, lockFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || pid <= 1 {
		return 0, fmt.Errorf("%s does not hold a process id", path)
	}
	return pid, nil
}

// Stop implements [Host].
func (p *Process) Stop(now bool) error {
	if !p.Running() {
		return nil
	}
	pid, err := p.pid()
	if err != nil || !p.isLocked() { // the id was never written down, or the file is not the one that HAProxy holds
		masters := p.masters()
		if len(masters) == 0 {
			return err
		}
		pid = masters[0]
	}
	if now {
		return signal(pid, syscall.SIGTERM)
	}
	return signal(pid, syscall.SIGUSR1)
}

// Retire implements [Host]. It gives the worker a second to exit.
func (p *Process) Retire(ctx context.Context, pid int) error {
	if err := signal(pid, syscall.SIGTERM); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for ctx.Err() == nil && syscall.Kill(pid, 0) == nil {
		wake.Pause(ctx, 2*time.Millisecond)
	}
	return nil
}

func signal(pid int, sig syscall.Signal) error {
	if err := syscall.Kill(pid, sig); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("signal HAProxy process %d: %w", pid, err)
	}
	return nil
}

// isForSystemd reports whether a variable would let HAProxy speak to systemd in our name.
func isForSystemd(variable string) bool {
	return strings.HasPrefix(variable, "NOTIFY_SOCKET=") || strings.HasPrefix(variable, "WATCHDOG_")
}
