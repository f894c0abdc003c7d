package haproxy

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Activity is what the kernel shows of a process.
type Activity struct {
	// Known is false for one that cannot be seen, such as one in another container.
	Known bool
	// Stopped is whether a signal or a debugger has stopped it, and Runnable is whether it wants a CPU.
	Stopped, Runnable bool
	// Work rises whenever it runs, wakes, or pages in. A worker whose socket is
	// held full by other programs answers no probe, but still wakes for its traffic and checks.
	Work uint64
}

// Inspect implements [Host].
func (*Process) Inspect(pid int) Activity {
	fields := statOf(pid)
	if fields == nil {
		return Activity{}
	}
	state := fields[statState]
	a := Activity{Known: true, Stopped: state == "T" || state == "t", Runnable: state == "R"}
	for _, i := range []int{statMajorFaults, statUserTime, statSystemTime} {
		n, _ := strconv.ParseUint(fields[i], 10, 64)
		a.Work += n
	}
	status, _ := os.ReadFile(procPath(pid, "status"))
	if found := wakeUps.FindSubmatch(status); found != nil {
		n, _ := strconv.ParseUint(string(found[1]), 10, 64)
		a.Work += n
	}
	return a
}

var wakeUps = regexp.MustCompile(`(?m)^voluntary_ctxt_switches:\s+(\d+)`)

// The places of some fields of /proc/PID/stat, after the command's name. See proc_pid_stat(5).
const (
	statState       = 0
	statSession     = 3
	statMajorFaults = 9
	statUserTime    = 11
	statSystemTime  = 12
)

// statOf returns nil for a process that is not there.
func statOf(pid int) []string {
	text, _ := os.ReadFile(procPath(pid, "stat"))
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) <= statSystemTime {
		return nil
	}
	return fields
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Kill implements [Host].
func (*Process) Kill(pids ...int) error {
	var errs []error
	for _, pid := range pids {
		errs = append(errs, signal(pid, syscall.SIGKILL))
	}
	return errors.Join(errs...)
}

var openFiles = regexp.MustCompile(`(?m)^Max open files +\S+ +(\d+)`)

// DescriptorLimit implements [Host]. HAProxy raises its own limit to the hard one.
func (*Process) DescriptorLimit(master int) int {
	text, _ := os.ReadFile(procPath(master, "limits"))
	found := openFiles.FindSubmatch(text)
	if found == nil {
		return 0
	}
	limit, _ := strconv.Atoi(string(found[1]))
	return limit
}

// masters returns the running ones that were started with our command line, in our network namespace.
func (p *Process) masters() []int {
	ourNetwork, _ := os.Readlink("/proc/self/ns/net")
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		command, _ := os.ReadFile(procPath(pid, "cmdline"))
		if !bytes.Contains(command, []byte("\x00-S\x00"+p.masterArgument()+"\x00")) {
			continue
		}
		stat := statOf(pid)
		network, err := os.Readlink(procPath(pid, "ns/net"))
		leadsSession := stat != nil && stat[statSession] == entry.Name() // its workers do not
		if leadsSession && (err != nil || network == ourNetwork) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Orphans implements [Host]. The lock that each inherited tells it from
// one in another container, whose folder has the same path and is still there.
func (p *Process) Orphans() []int {
	return slices.DeleteFunc(p.masters(), func(pid int) bool {
		lock, _ := os.Readlink(procPath(pid, "fd/3"))
		return !strings.HasSuffix(lock, "/"+lockFile+" (deleted)")
	})
}

// TestBind implements [Host]. It names an HAProxy of ours that is in the way, such as one whose folder was moved.
func (p *Process) TestBind(address netip.AddrPort, ours []netip.AddrPort) error {
	err := p.Files.TestBind(address, ours)
	if err == nil || p.Running() {
		return err
	}
	if masters := p.masters(); len(masters) > 0 {
		return fmt.Errorf("%w: an earlier lbctl left HAProxy running as process %d, and its sockets are no longer in %s: "+
			"put the folder back, or end it with \"kill %[2]d\"", err, masters[0], p.Dir)
	}
	return err
}

// Boot returns a text that tells this run of the machine from any other, or "" if the kernel shows none.
func Boot() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
