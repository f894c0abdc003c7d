package config

import (
	"fmt"
	"net"
	"strings"
	"time"
)

// Fleet joins this balancer to others, through etcd.
type Fleet struct {
	Name   string   `json:"name"`
	Member string   `json:"member"`
	Etcd   []string `json:"etcd"`

	TTL time.Duration `json:"ttl,omitempty"`

	Username     string    `json:"username,omitempty"`
	Password     string    `json:"password,omitempty"`
	PasswordFile string    `json:"password_file,omitempty"`
	TLS          ClientTLS `json:"tls,omitzero"`
}

func (f *Fleet) resolvePaths(file string) {
	if f != nil {
		f.PasswordFile = resolvePath(file, f.PasswordFile)
		f.TLS.resolvePaths(file)
	}
}

func (c checker) fleet(f *Fleet) {
	if f == nil {
		return
	}
	c.name("name", f.Name)
	c.name("member", f.Member)
	c.require(len(f.Etcd) > 0, "etcd", "at least one address is required")
	for i, address := range f.Etcd {
		hostPort := strings.TrimPrefix(address, "https://")
		hostPort = strings.TrimPrefix(hostPort, "http://")
		_, _, err := net.SplitHostPort(strings.TrimSuffix(hostPort, "/"))
		c.require(err == nil, fmt.Sprintf("etcd[%d]", i), "%.300q must be such as https://10.0.0.1:2379", address)
	}
	c.require(f.Password == "" || f.PasswordFile == "", "password", "give it or password_file, and not both")
	hasPassword := f.Password != "" || f.PasswordFile != ""
	c.require((f.Username != "") == hasPassword, "username", "goes with password or password_file")
	c.require(f.TTL == 0 || f.TTL >= 2*time.Second, "ttl", "must be at least 2s")
	c.tls(f.TLS)
}
