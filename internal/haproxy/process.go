package haproxy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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
	logRead int64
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

// Find returns the path of an HAProxy that is recent enough.
func Find(ctx context.Context, binary string) (string, error) {
	path, err := exec.LookPath(binary)
	for _, dir := range []string{"/usr/local/sbin", "/usr/sbin"} { // not on most users' PATH
		if err != nil && !strings.Contains(binary, "/") {
			path, err = exec.LookPath(filepath.Join(dir, binary))
		}
	}
	if err != nil {
		return "", fmt.Errorf("HAProxy was not found at %q: "+
			"install HAProxy 2.6 or later (apt-get install haproxy), or set haproxy.binary", binary)
	}

	out, err := exec.CommandContext(ctx, path, "-v").CombinedOutput()
	version := versionPattern.FindStringSubmatch(string(out))
	if err != nil || version == nil {
		return "", fmt.Errorf("%s does not run as HAProxy: -v printed %.200q", path, out)
	}
	major, _ := strconv.Atoi(version[1])
	minor, _ := strconv.Atoi(version[2])
	if major*100+minor < 206 {
		return "", fmt.Errorf("%s is HAProxy %d.%d, and 2.6 or later is needed", path, major, minor)
	}
	return filepath.Abs(path)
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
	log, err := os.OpenFile(filepath.Join(p.Dir, logFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	args := p.arguments(filepath.Join(p.Dir, render.ConfigFile), "-W", "-db", "-S", p.Master+",mode,600")
	cmd := exec.Command(p.Binary, args...) //nolint:noctx // it must outlive any context of ours
	cmd.Stderr = log
	cmd.ExtraFiles = []*os.File{lock}
	if p.Stdout != nil {
		cmd.Stdout = p.Stdout
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start HAProxy: %w", err)
	}
	_, err = fmt.Fprintln(lock, cmd.Process.Pid)
	return errors.Join(err, cmd.Process.Release())
}

// Running implements [Host].
func (p *Process) Running() bool {
	p.trimLog()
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
	if pid, err := p.pid(); err == nil {
		_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil) // if it was our child
	}
	return false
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
	if err != nil { // whoever started it died before writing the id down
		processes, askErr := Client{p}.Processes(context.Background())
		if askErr != nil {
			return errors.Join(err, askErr)
		}
		pid = processes.Master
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
