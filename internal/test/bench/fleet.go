package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
)

// Endpoints are ports of one HAProxy that answers with the port. Each service
// starts with the first ten, and added endpoints get the next ten.
const (
	backendIP  = "127.77.0.1"
	firstPort  = 21000
	perService = 10
	addedPort  = firstPort + perService
)

type endpoint struct {
	id   string
	port int
}

func (e endpoint) address() string { return fmt.Sprintf("%s:%d", backendIP, e.port) }

// A fleet is each service's endpoints. Service i is named si, and has the host si.test.
type fleet [][]endpoint

func newFleet(endpoints int) fleet {
	f := make(fleet, endpoints/perService)
	for i := range f {
		for j := range perService {
			f[i] = append(f[i], endpoint{id: fmt.Sprint("e", j), port: firstPort + j})
		}
	}
	return f
}

func host(service int) string { return fmt.Sprintf("s%d.test", service) }

// A change adds or removes one endpoint. One for the service past the last creates it.
type change struct {
	service int
	endpoint
	remove bool
}

func (f *fleet) apply(changes []change) {
	for _, c := range changes {
		switch {
		case c.service == len(*f):
			*f = append(*f, []endpoint{c.endpoint})
		case c.remove:
			(*f)[c.service] = slices.DeleteFunc((*f)[c.service], func(e endpoint) bool { return e == c.endpoint })
		default:
			(*f)[c.service] = append((*f)[c.service], c.endpoint)
		}
	}
}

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

func (b *bench) startBackends() *process {
	p := b.newProcess()
	p.address = endpoint{port: firstPort}.address()
	p.write("haproxy.cfg", fmt.Sprintf(`global
  nbthread 1
frontend backends
  mode http
  timeout client 5m
  bind %s-%d
  http-request return status 200 content-type text/plain lf-string %%[dst_port]
`, p.address, addedPort+perService))
	b.launch(p, b.haproxy, "-db", "-f", p.path("haproxy.cfg"))
	p.awaitService(0)
	return p
}

// procField returns a number from a process's status, such as VmRSS in KiB.
func (p *process) procField(name string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid)))), name+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
}

func (p *process) cpu() time.Duration { return cpuOf(p.Process.Pid) }
