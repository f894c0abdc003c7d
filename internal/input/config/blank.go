package config

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lbctl/lbctl/internal/restrict"
)

// To the library a zero or an empty value means the default. Someone who writes one seldom means that.

var (
	// ErrZeroWeight refuses a weight that is written as 0.
	ErrZeroWeight = errors.New("0 is not from 1 to 256; drain or hold the endpoint to give it no traffic")
	// ErrZero refuses any other number or duration whose default is not 0.
	ErrZero = errors.New("cannot be 0: give a larger value, such as 24h for a timeout that is not to end, " +
		"or leave it out for the default")
)

// MayBeZero reports whether 0 means "none" for a key, or is for validation to judge.
func MayBeZero(key string) bool {
	keys := []string{"slow_start", "hsts", "maxconn", "send_proxy", "max_body", "max_connections", "port", "requests"}
	return slices.Contains(keys, key)
}

// narrows reports whether a key keeps requests out, and would let all in if it were empty.
// An empty allow-list lets nobody in, and an empty deny-list or use means what it says.
func narrows(key string) bool {
	isList := key == "allow" || key == "deny" || key == "use"
	others := []string{"methods", "client_ca", "client_ca_file", "projects"}
	return slices.Contains(restrict.Keys, key) && !isList || slices.Contains(others, key)
}

func isEmpty(n *yaml.Node) bool {
	return isNull(n) ||
		n.Kind == yaml.ScalarNode && strings.TrimSpace(n.Value) == "" ||
		n.Kind == yaml.SequenceNode && len(n.Content) == 0
}
