package testbed

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func (a *App) tunnel(w http.ResponseWriter) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\nApp: %s\r\n\r\n", a.Name)
	_, _ = io.Copy(conn, buffered)
}

// Tunnel is an open WebSocket.
type Tunnel struct {
	// App is the name of the App at its far end.
	App    string
	conn   net.Conn
	reader *bufio.Reader
}

// Upgrade turns a connection into a Tunnel.
func Upgrade(t testing.TB, conn net.Conn, host string) *Tunnel {
	t.Helper()
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(Patience))
	_, err := fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n", host)
	require.NoError(t, err)
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, nil) //nolint:bodyclose // a 101 has no body
	require.NoError(t, err)
	require.Equal(t, http.StatusSwitchingProtocols, response.StatusCode)
	return &Tunnel{App: response.Header.Get("App"), conn: conn, reader: reader}
}

// Alive reports whether the tunnel still echoes.
func (t *Tunnel) Alive() bool {
	_ = t.conn.SetDeadline(time.Now().Add(Patience))
	_, _ = io.WriteString(t.conn, "ping\n")
	line, _ := t.reader.ReadString('\n')
	return line == "ping\n"
}

// Close ends the tunnel.
func (t *Tunnel) Close() { _ = t.conn.Close() }
