package testbed

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Process is a child process that ends with its test.
type Process struct {
	*exec.Cmd
	output Buffer
	exited chan struct{}
	// reaped is whether the test has asked for its exit code, and so has had the chance to show its output.
	reaped bool
}

// Launch starts cmd, and keeps what it prints.
func Launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout = &p.output
	cmd.Stderr = &p.output
	cmd.WaitDelay = 100 * time.Millisecond // a child that outlives it may keep the pipe open
	require.NoError(t, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Signal(syscall.SIGTERM)
		if !p.awaitExit(Patience) {
			p.Kill()
		}
		if text := p.Output(); t.Failed() && text != "" && !p.reaped {
			t.Logf("%s printed:\n%s", strings.Join(cmd.Args, " "), text[max(len(text)-3000, 0):])
		}
	})
	return p
}

// Output returns what it has printed so far.
func (p *Process) Output() string { return p.output.String() }

// Signal sends a signal, unless it has exited.
func (p *Process) Signal(sig os.Signal) { _ = p.Process.Signal(sig) }

// Kill sends SIGKILL, and waits for the exit.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// ExitCode waits for the exit.
func (p *Process) ExitCode(t testing.TB) int {
	t.Helper()
	require.True(t, p.awaitExit(Patience), "%v did not exit", p.Args)
	p.reaped = true
	return p.ProcessState.ExitCode()
}

func (p *Process) awaitExit(limit time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

// Script writes an executable bash script.
func Script(t testing.TB, path, text string) {
	t.Helper()
	// A child writes it: if we had it open while another test forked, it would be "busy" to run.
	write := exec.CommandContext(t.Context(), "sh", "-c", `cat >"$0" && chmod +x "$0"`, path)
	write.Stdin = strings.NewReader("#!/bin/bash\n" + text + "\n")
	require.NoError(t, write.Run())
}

// Buffer is a bytes.Buffer that is safe to share.
type Buffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
