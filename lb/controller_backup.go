package lb

import (
	"context"
)

// Backup returns a consistent copy of all that neither the Config nor its sources would bring back: the other
// owners' rows, holds, overrides, ACME's account and certificates, and the key of sticky cookies. Keep it secret.
func (c *Controller) Backup() ([]byte, error) { return c.store.Backup() }

// Restore replaces all that [Controller.Backup] covers with a backup's contents, and leaves alone what is the same.
// It changes nothing that is known of an endpoint's process: whether it runs, is drained or has stopped.
// ACME's certificates stay unless the backup has later ones. The caller is recorded, as in an [Event].
//
// A service or certificate that this Controller cannot serve is rejected alone, as by [Sink.ReplaceContext].
func (c *Controller) Restore(ctx context.Context, backup []byte, caller string) (Revision, error) {
	return c.store.Restore(ctx, backup, caller)
}
