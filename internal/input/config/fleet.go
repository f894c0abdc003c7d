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

func (f *Fleet) anchor(file string) {
	if f != nil {
		f.PasswordFile = beside(file, f.PasswordFile)
		f.TLS.anchor(file)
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
		_, _, err := net.SplitHostPort(strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://"), "/"))
		c.require(err == nil, fmt.Sprintf("etcd[%d]", i), "%q must be such as https://10.0.0.1:2379", address)
	}
	c.require(f.Password == "" || f.PasswordFile == "", "password", "give it or password_file, and not both")
	c.require((f.Username == "") == (f.Password+f.PasswordFile == ""), "username", "goes with password or password_file")
	c.require(f.TTL == 0 || f.TTL >= 2*time.Second, "ttl", "must be at least 2s")
	c.tls(f.TLS)
}
