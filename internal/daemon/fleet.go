package daemon

import (
	"os"
	"slices"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/lb"
)

// newMember returns nil if there is no fleet.
func newMember(controller *lb.Controller, f *config.Fleet) (_ *fleet.Member, err error) {
	if f == nil {
		return nil, nil
	}
	etcd := clientv3.Config{Endpoints: f.Etcd, Username: f.Username, Password: f.Password}
	if f.PasswordFile != "" {
		text, err := os.ReadFile(f.PasswordFile)
		if err != nil {
			return nil, &lb.FieldError{Field: "fleet.password_file", Err: err}
		}
		etcd.Password = strings.TrimRight(string(text), "\r\n")
	}
	isHTTPS := func(address string) bool { return strings.HasPrefix(address, "https://") }
	if f.TLS != (config.ClientTLS{}) || slices.ContainsFunc(f.Etcd, isHTTPS) {
		files := transport.TLSInfo{TrustedCAFile: f.TLS.CAFile, CertFile: f.TLS.CertFile, KeyFile: f.TLS.KeyFile}
		etcd.TLS, err = files.ClientConfig()
		if err != nil {
			return nil, &lb.FieldError{Field: "fleet.tls", Err: err}
		}
	}
	return fleet.New(controller, fleet.Options{Name: f.Name, Member: f.Member, Etcd: etcd, TTL: f.TTL})
}
