package spec

import (
	"time"
)

// Health is a service's health check. The zero value is a TCP check.
type Health struct {
	// Type defaults to [HealthHTTP] with any of Path, Method, Host, Status and Body, and otherwise to [HealthTCP].
	Type HealthType `json:"type,omitempty"`
	// Path is what an HTTP check asks for. Default "/".
	Path string `json:"path,omitempty"`
	// Method and Host are those of its request. Default: GET, and the service's name.
	Method string `json:"method,omitempty"`
	Host   string `json:"host,omitempty"`
	// Status lists the codes that pass, as in "200,300-399". Default "200-399".
	Status string `json:"status,omitempty"`
	// Body is text that the answer must contain.
	Body string `json:"body,omitempty"`
	// Port is a port to check in place of the endpoint's own, without TLS or the PROXY protocol.
	Port int `json:"port,omitempty"`
	// Timeout bounds the wait for an answer. Default: Interval.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Interval is the time between checks. Default 2s.
	Interval time.Duration `json:"interval,omitempty"`
	// Rise is how many passes in a row bring an endpoint in. Default 1.
	Rise int `json:"rise,omitempty"`
	// Fall is how many failures in a row take it out. Default 2.
	Fall int `json:"fall,omitempty"`
}

// HealthType is a kind of health check.
type HealthType string

// The kinds of health check.
const (
	HealthTCP  HealthType = "tcp"  // passes if a connection opens
	HealthHTTP HealthType = "http" // passes on a status of 2xx or 3xx
	HealthNone HealthType = "none" // no check: an endpoint serves at once
)
