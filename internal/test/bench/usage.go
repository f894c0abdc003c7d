package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
)

// pids are processes whose use of the machine is added up.
type pids []int

func (p *process) pids() pids { return pids{p.Process.Pid} }

// master returns a client for the HAProxy that an lbctl runs.
func (p *process) master() haproxy.Client {
	return haproxy.Client{Host: haproxy.NewProcess(haproxy.Files{Dir: p.path(".lbctl")})}
}

// haproxyOf returns the master and the workers of the HAProxy that an lbctl runs.
func (b *bench) haproxyOf(p *process) pids {
	processes := must(p.master().Processes(b.ctx))
	return append(pids{processes.Master}, processes.Workers...)
}

// cpu includes the time of their children that have exited.
func (list pids) cpu() time.Duration {
	ticks := 0
	for _, pid := range list {
		stat := must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))
		_, rest, _ := strings.Cut(string(stat), ") ")
		for _, field := range strings.Fields(rest)[11:15] {
			ticks += must(strconv.Atoi(field))
		}
	}
	return time.Duration(ticks) * 10 * time.Millisecond
}

// threadTime is finer than cpu, but leaves out threads and children that have exited.
func (list pids) threadTime() (total time.Duration) {
	for _, pid := range list {
		for _, file := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
			total += time.Duration(must(strconv.Atoi(strings.Fields(string(must(os.ReadFile(file))))[0])))
		}
	}
	return total
}

// memory returns a field of their status, such as VmRSS, in MiB.
func (list pids) memory(field string) (total float64) {
	for _, pid := range list {
		status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
		_, rest, _ := strings.Cut(string(status), field+":")
		total += must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
	}
	return total
}
