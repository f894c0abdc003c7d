package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

const isolatedVariable = "LBCTL_TEST_ISOLATED"

// Isolate runs this program again in a network namespace of its own, which has
// no route out, and exits as that does. It returns in that second process, or if
// it has no right to make a namespace. Call it from TestMain.
func Isolate() {
	if os.Getenv(isolatedVariable) != "" {
		return
	}
	probe := exec.Command("unshare", "--net", "ip", "link", "set", "lo", "up") //nolint:noctx // it ends at once
	if err := probe.Run(); err != nil {
		return
	}

	self, _ := os.Executable()
	// With a process namespace too, all that the tests started ends with them, even after a panic.
	// Its first process must reap orphans, as a shell does.
	args := []string{
		"--net", "--pid", "--fork", "--kill-child", "--mount-proc",
		"bash", "-c", `ip link set lo up && "$0" "$@"; exit`, self,
	}
	args = append(args, os.Args[1:]...)
	cmd := exec.CommandContext(context.Background(), "unshare", args...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		fmt.Println(err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}

// Need requires programs.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Missing(t, "%s is not on PATH; scripts/get-servers fetches it", program)
		}
	}
}

// NeedIsolated also requires a network namespace, in which private addresses lead
// nowhere but to what this process has made. The TestMain must call [Isolate].
func NeedIsolated(t testing.TB, programs ...string) {
	t.Helper()
	Need(t, programs...)
	if os.Getenv(isolatedVariable) == "" {
		Missing(t, "a network namespace is needed, and making one takes root, unshare and ip")
	}
}

// Command runs a program to its end, requires its success, and returns what it printed.
func Command(t testing.TB, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(context.WithoutCancel(t.Context()), program, args...).CombinedOutput()
	require.NoError(t, err, "%s %s: %s", program, strings.Join(args, " "), out)
	return strings.TrimSpace(string(out))
}

var privateHosts atomic.Int32

// PrivateIP returns an address of this namespace that is not loopback's, for platforms that refuse those.
func PrivateIP(t testing.TB) string {
	t.Helper()
	NeedIsolated(t)
	n := privateHosts.Add(1)
	ip := fmt.Sprintf("10.99.%d.%d", n/250, 1+n%250)
	Command(t, "ip", "address", "add", ip+"/32", "dev", "lo")
	return ip
}
