package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
)

// A process is a child with a folder of its own.
type process struct {
	*exec.Cmd
	dir     string
	address string
	started time.Time
}

var lastPort = 22000

func (b *bench) newProcess() *process {
	lastPort += 2
	return &process{dir: must(os.MkdirTemp(b.dir, "")), address: fmt.Sprint("127.77.0.2:", lastPort)}
}

func (p *process) path(name string) string { return filepath.Join(p.dir, name) }

func (p *process) write(name, text string) { check(os.WriteFile(p.path(name), []byte(text), 0o600)) }

func (b *bench) launch(p *process, program string, args ...string) {
	log := must(os.Create(p.path("log")))
	defer func() { _ = log.Close() }()
	p.Cmd = exec.CommandContext(b.ctx, program, args...)
	p.Stdout = log
	p.Stderr = log
	p.Cancel = func() error { return p.Process.Signal(syscall.SIGTERM) }
	p.started = time.Now()
	check(p.Start())
}

func (p *process) stop() {
	_ = p.Cancel()
	_ = p.Wait()
}

// await sends requests for a service until done is satisfied with an answer: an endpoint's port, or 0 for a failure.
func (p *process) await(conn *traffic.Conn, service int, done func(port int) bool) {
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); {
		response, err := conn.Do(traffic.Request{Host: host(service)})
		port, _ := strconv.Atoi(response.Body)
		if done(port) {
			return
		}
		if err != nil || time.Until(deadline) < 2*time.Minute-20*time.Millisecond {
			time.Sleep(time.Millisecond) // a slow change gets the cores to itself
		}
	}
	log, _ := os.ReadFile(p.path("log"))
	check(errors.New("a change never reached traffic; the log ends:\n" + string(log[max(len(log)-2000, 0):])))
}

// awaitService returns the time from the launch until a service answers.
func (p *process) awaitService(service int) time.Duration {
	conn := &traffic.Conn{Address: p.address}
	defer conn.Close()
	p.await(conn, service, func(port int) bool { return port != 0 })
	return time.Since(p.started)
}

// procField returns a number from a process's status, such as VmRSS in KiB.
func (p *process) procField(name string) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid)))
	_, rest, _ := strings.Cut(string(status), name+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
}

func (p *process) cpu() time.Duration { return cpuOf(p.Process.Pid) }
