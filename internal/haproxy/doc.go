// Package haproxy runs HAProxy and talks to it.
//
// A [Host] is the process, its files and its sockets. A [Client] says what to
// send, and checks each reply: it never takes silence for success.
package haproxy

// The files, by job:
//
//	host, process, attach, reload, files, parkingstart it or attach to it, install its files, and reload it
//	socket, request, readers, digest, pin, trace carry lines to the master and the workers
//	client, replies, servers, stats, counters    read what a worker has
//	workers, homes, backends, certificates       count over all workers, and change what a worker can at run time
//	base, sections, existing, unjudged           read the user's own config
//	bind, confine, kernel, probe, accesslog      ask what the machine allows, and how the processes are
