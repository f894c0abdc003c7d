package compose

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

func command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "docker", args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that only ctx ends it, and not the terminal's Ctrl-C
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

func docker(ctx context.Context, progress io.Writer, args ...string) ([]byte, error) {
	return run(command(ctx, args...), progress)
}

// run returns a command's output. Its error has the last line of its complaint.
func run(cmd *exec.Cmd, progress io.Writer) ([]byte, error) {
	var complaint bytes.Buffer
	cmd.Stderr = io.MultiWriter(progress, &complaint)
	out, err := cmd.Output()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(complaint.String()), "\n")
		return nil, fmt.Errorf("docker %s: %w: %s", cmd.Args[1], err, lines[len(lines)-1])
	}
	return out, nil
}
