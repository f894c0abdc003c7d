package config

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Admin is the API's TCP port, with the dashboard and the metrics.
type Admin struct {
	Listen    string `json:"listen,omitempty"`
	TokenFile string `json:"token_file,omitempty"`
	// ReadTokenFile has a second token, which can only read.
	ReadTokenFile string    `json:"read_token_file,omitempty"`
	TLS           ServerTLS `json:"tls,omitzero"`
}

// Metrics is a port with only the metrics and the probes, which needs no token.
type Metrics struct {
	Listen string `json:"listen,omitempty"`
}

// ServerTLS is a certificate to serve. Without KeyFile, the key is in CertFile.
type ServerTLS struct {
	CertFile string `json:"cert_file,omitempty"`
	KeyFile  string `json:"key_file,omitempty"`
}

func (a *Admin) resolvePaths(file, stateDir string) {
	for _, path := range []*string{&a.TokenFile, &a.ReadTokenFile} {
		_, err := os.Stat(resolvePath(file, *path))
		if file == SystemFile && filepath.IsLocal(*path) && errors.Is(err, os.ErrNotExist) {
			*path = filepath.Join(stateDir, *path) // the unit can create it only there
		}
		*path = resolvePath(file, *path)
	}
	a.TLS.CertFile = resolvePath(file, a.TLS.CertFile)
	a.TLS.KeyFile = resolvePath(file, a.TLS.KeyFile)
	a.Listen = onLoopbackUnlessSaid(a.Listen)
}

// onLoopbackUnlessSaid takes a bare port for loopback's, unlike a listener's.
func onLoopbackUnlessSaid(listen string) string {
	if listen != "" && strings.Trim(listen, "0123456789") == "" {
		return "127.0.0.1:" + listen
	}
	return listen
}

func (c checker) listen(address string) {
	_, port, _ := net.SplitHostPort(address)
	n, _ := strconv.Atoi(port)
	c.require(address == "" || isPort(n), "listen", "%.300q must be an address and a port, such as 127.0.0.1:8404", address)
}

func (c checker) admin(a Admin) {
	c.listen(a.Listen)
	c.require(a.Listen != "" || a.TokenFile+a.ReadTokenFile+a.TLS.CertFile == "", "listen",
		"is required with token_file, read_token_file or tls")
	c.require(a.ReadTokenFile == "" || a.ReadTokenFile != a.TokenFile, "read_token_file", "must be another file than token_file")
	c.require(a.TLS.CertFile != "" || a.TLS.KeyFile == "", "tls", "key_file needs cert_file")
}

func isPort(n int) bool { return n > 0 && n <= 65535 }
