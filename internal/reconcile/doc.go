// Package reconcile is the loop that keeps one HAProxy in step with a [Store].
//
// It is the only code that changes HAProxy, and it runs on one goroutine. It keeps
// two models, what is wanted and what HAProxy is confirmed to have, and remembers
// where they may differ, so that a change costs only what it touches.
//
// [Loop] calls its parts in turn. Each owns its state, and uses only those above it in this list.
// They all work on the models: any part may correct the model of what is running, or mark where the two may differ.
//
//	watchdog  notices a process that is silent, and a loop that has stalled, from a goroutine of its own
//	models    what is wanted, what is running, and what the difference needs: the socket, or a reload
//	process   whether HAProxy runs, and which config its worker has loaded
//	placer    gives a new service a backend at run time, and takes back that of one that has gone
//	syncer    sends the difference over the socket, and reads it back
//	auditor   reads all of HAProxy now and then, and new servers more often
//	roles     follows which database server is the primary
//	files     keeps the files current, on the side
//	drains    counts the work on draining servers
//	handover  carries health checks, slow starts and limits across a reload
//	pacer     picks the moment for a reload
//	reloader  starts and reloads HAProxy
//	isolator  finds what HAProxy refused, so that the rest can go ahead
//	bootCheck sees now and then that HAProxy could start on the files as they are
//	existing  keeps the servers of the user's own backends in step
//	tracker   works out which changes are live
//
// While HAProxy checks or loads a config, the loop makes smaller passes, so that changes do not wait for that.
package reconcile
