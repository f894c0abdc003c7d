package testbed

import (
	"io"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Server is a program that a test can stop and start again.
type Server struct {
	*Process
	t       testing.TB
	command []string
	ready   func() bool
}

// StartServer runs a command, and waits until ready holds.
func StartServer(t testing.TB, ready func() bool, command ...string) *Server {
	t.Helper()
	s := &Server{t: t, command: command, ready: ready}
	s.Start()
	return s
}

// Start runs it again, after Stop or Kill.
func (s *Server) Start() {
	s.t.Helper()
	s.Process = Launch(s.t, exec.Command(s.command[0], s.command[1:]...)) //nolint:noctx // Launch ends it
	Eventually(s.t, s.command[0]+" is ready", func() bool {
		require.False(s.t, s.awaitExit(0), "%v has exited", s.command)
		return s.ready()
	})
}

// Stop sends SIGTERM, and waits for the exit.
func (s *Server) Stop() {
	s.Signal(syscall.SIGTERM)
	s.ExitCode(s.t)
}

// Fetch sends a request with header lines such as "Accept: text/html". The status is 0 if there was no answer.
func Fetch(t testing.TB, client *http.Client, method, url, body string, header ...string) (status int, answer string) {
	request, err := http.NewRequestWithContext(Context(t), method, url, strings.NewReader(body))
	require.NoError(t, err)
	request.Close = true
	for _, line := range header {
		name, value, _ := strings.Cut(line, ": ")
		request.Header.Add(name, value)
		if name == "Host" {
			request.Host = value
		}
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}
