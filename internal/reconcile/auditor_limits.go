package reconcile

import "fmt"

const (
	// baseDescriptors is what HAProxy needs besides one for each checked server:
	// two for each of the 100 connections that it will not start without, and about 100 for itself.
	baseDescriptors = 300
	// The warning comes at four fifths of the limit.
	warnPercent = 80
)

// checkDescriptors warns before HAProxy has more servers to check than a new worker could start with.
// A running worker takes any number over the socket, so nothing else would show it until the next reload.
func (a *auditor) checkDescriptors() error {
	limit := a.haproxy.DescriptorLimit(a.process.Master)
	checked := 0
	for _, b := range a.models.want.backends {
		if isChecked(b.Pool) {
			checked += len(b.Servers)
		}
	}
	if limit == 0 || 100*(checked+baseDescriptors) <= warnPercent*limit {
		return nil
	}
	return fmt.Errorf("HAProxy may open only %d files, and needs one for each of %d checked endpoints. "+
		"At about %d it can no longer reload or start: raise the hard limit (ulimit -Hn, or LimitNOFILE), and restart it",
		limit, checked, max(limit-baseDescriptors, 0))
}
