package testbed

import (
	"crypto/tls"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/lb"
)

// DialTLS opens a TLS connection.
func DialTLS(address string, config *tls.Config) (net.Conn, error) {
	return tls.Dial("tcp", address, config) //nolint:noctx // on loopback
}

// Served returns the label of the certificate that a host gets.
func Served(address, host string) string {
	conn, err := DialTLS(address, AnyCert(host))
	if err != nil {
		return err.Error()
	}
	defer func() { _ = conn.Close() }()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName //nolint:forcetypeassert // Dial returns one
}

// OverTLS returns a connection that asks for a host, and accepts any certificate.
func OverTLS(t *testing.T, address, host string) *traffic.Conn {
	conn := &traffic.Conn{Address: host, Dial: func() (net.Conn, error) { return DialTLS(address, AnyCert(host)) }}
	t.Cleanup(conn.Close)
	return conn
}

// Listening returns one listener, at a new address.
func Listening(protocol lb.Protocol, certificates ...string) []lb.Listener {
	return []lb.Listener{{Name: "web", Bind: Address(), Protocol: protocol, Certificates: certificates}}
}

// ServeHTTP runs a handler for HTTP/1.1 and HTTP/2, over TLS if config is set.
func ServeHTTP(t *testing.T, id string, config *tls.Config, handler http.HandlerFunc) lb.Endpoint {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", Address())
	require.NoError(t, err)
	server := &http.Server{
		Handler: handler, TLSConfig: config, Protocols: new(http.Protocols),
		ReadHeaderTimeout: Patience, ErrorLog: Discard,
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() {
		if config != nil {
			_ = server.ServeTLS(listener, "", "")
		}
		_ = server.Serve(listener)
	}()
	t.Cleanup(func() { _ = server.Close() })
	return lb.Endpoint{ID: id, Address: listener.Addr().String()}
}
