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
	// Service is the name that a gRPC check asks about. Default: the server as a whole.
	Service string `json:"service,omitempty"`
	// Role is the one that a PostgreSQL, MySQL or Redis server must have to get traffic. Default: any.
	Role Role `json:"role,omitempty"`
	// User is who a database's check logs in as. MySQL needs one, as PostgreSQL does for a Role, and with no password.
	User string `json:"user,omitempty"`
	// Password is for a Redis server that asks for one.
	Password string `json:"password,omitempty" label:"-"`
	// Database is the one that the check of a PostgreSQL server opens. Default "postgres".
	Database string `json:"database,omitempty"`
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

	HealthGRPC     HealthType = "grpc"     // passes if gRPC's health service says SERVING
	HealthPostgres HealthType = "postgres" // these three pass if the server answers in its protocol, and has the Role
	HealthMySQL    HealthType = "mysql"
	HealthRedis    HealthType = "redis"
)

// Role is the part that a database server plays in its replication.
type Role string

// The roles.
const (
	Primary Role = "primary" // it takes writes
	Replica Role = "replica" // it only takes reads
)
