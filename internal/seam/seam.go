// Package seam lets lbtest and fleet reach parts of lb that are not public.
//
// Package lb sets these variables when it is initialised, and nothing changes them
// afterwards. They have no types, since those would name lb's, which imports this.
package seam

// InMemory is a func(lb.Config, haproxy.Host) (*lb.Controller, error). That Controller stores nothing.
var InMemory any

// ReplicaOf is a func(*lb.Controller) Replica[lb.Event, lb.Snapshot].
var ReplicaOf any
