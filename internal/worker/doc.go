// Package worker is what package render writes for an HAProxy worker, and what lbctl then reads back from it:
// the paths of its files, the inventory of its backends, and the parking of its first requests. It is pure.
//
// The inventory is in the worker's own maps, so it is known for old workers too, and after a restart of lbctl.
package worker
