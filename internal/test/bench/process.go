package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
)

// A process is a child with a folder of its own.
type process struct {
	*exec.Cmd
	dir string
	// It takes HTTP at address, and may take HTTPS at secureAddress and have an API at apiAddress.
	address, secureAddress, apiAddress string
	started                            time.Time
}

var lastPort = 22000

func newAddress() string {
	lastPort++
	return fmt.Sprint("127.77.0.2:", lastPort)
}

func (b *bench) newProcess() *process {
	dir := must(os.MkdirTemp(b.dir, ""))
	return &process{dir: dir, address: newAddress(), secureAddress: newAddress(), apiAddress: newAddress()}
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

// An answer has the port of the endpoint that gave it, or 0 for a failure, and the value of versionHeader.
type answer struct {
	port    int
	version string
}

// await sends requests for a service until done is satisfied with an answer.
func (p *process) await(conn *traffic.Conn, service int, done func(answer) bool) {
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); {
		response, err := conn.Do(traffic.Request{Host: host(service)})
		port, _ := strconv.Atoi(response.Body)
		if done(answer{port: port, version: response.Header.Get(versionHeader)}) {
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
	p.await(conn, service, func(a answer) bool { return a.port != 0 })
	return time.Since(p.started)
}
