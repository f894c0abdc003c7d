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

// A syslog is a server for the access log.
type syslog struct {
	t       *testing.T
	Address string
	Text    Buffer
}

func StartSyslog(t *testing.T) *syslog {
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", Address())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s := &syslog{t: t, Address: conn.LocalAddr().String()}
	go func() { _, _ = io.Copy(&s.Text, conn.(net.Conn)) }() //nolint:forcetypeassert // a UDP socket is one
	return s
}

// Line waits for the one that has some text.
func (s *syslog) Line(text string) (found string) {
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

type LogEntry struct {
	Time                                          time.Time
	Client, Listener, Service, Endpoint           string
	Method, Host, Path, Cause, Retries, RequestID string
	Status                                        int
}

func (s *syslog) Entry(text string) (e LogEntry) {
	s.t.Helper()
	line := strings.Replace(s.Line(text), `"request_id"`, `"RequestID"`, 1)
	_, object, _ := strings.Cut(line, "]: ") // after syslog's header
	require.NoError(s.t, json.Unmarshal([]byte(object), &e), line)
	return e
}
