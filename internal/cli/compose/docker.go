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

func docker(ctx context.Context, progress io.Writer, args ...string) ([]byte, error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "docker", args...)
	cmd.Stderr = io.MultiWriter(progress, &complaint)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that only ctx ends it, and not the terminal's Ctrl-C
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	out, err := cmd.Output()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(complaint.String()), "\n")
		return nil, fmt.Errorf("docker %s: %w: %s", args[0], err, lines[len(lines)-1])
	}
	return out, nil
}
