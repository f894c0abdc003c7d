package testbed

import (
	"encoding/json"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Syslog is a server for the access log.
type Syslog struct {
	t       *testing.T
	Address string
	Text    Buffer
}

// StartSyslog starts a syslog server on loopback.
func StartSyslog(t *testing.T) *Syslog {
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", Address())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s := &Syslog{t: t, Address: conn.LocalAddr().String()}
	go func() { _, _ = io.Copy(&s.Text, conn.(net.Conn)) }() //nolint:forcetypeassert // a UDP socket is one
	return s
}

// Line waits for the one that has some text.
func (s *Syslog) Line(text string) (found string) {
	s.t.Helper()
	Eventually(s.t, "the log has "+text, func() bool {
		for line := range strings.Lines(s.Text.String()) {
			if strings.Contains(line, text) {
				found = line
			}
		}
		return found != ""
	})
	return found
}

// LogEntry is a line of the access log in JSON.
type LogEntry struct {
	Time                                          time.Time
	Client, Listener, Service, Endpoint           string
	Method, Host, Path, Cause, Retries, RequestID string
	Status                                        int
}

// Entry waits for the line that contains some text, and decodes it.
func (s *Syslog) Entry(text string) (e LogEntry) {
	s.t.Helper()
	line := strings.Replace(s.Line(text), `"request_id"`, `"RequestID"`, 1)
	_, object, _ := strings.Cut(line, "]: ") // after syslog's header
	require.NoError(s.t, json.Unmarshal([]byte(object), &e), line)
	return e
}
