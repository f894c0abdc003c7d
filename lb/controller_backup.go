package lb

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/strict"
	"github.com/lbctl/lbctl/internal/valid"
)

// Backup returns a consistent copy of all that neither the Config nor its sources would bring back: the other
// owners' rows, holds, overrides, ACME's account and certificates, and the key of sticky cookies. Keep it secret.
func (c *Controller) Backup() ([]byte, error) { return replica.Backup(follower{c}.Export().State) }

// Restore replaces all that [Controller.Backup] covers with a backup's contents, and leaves alone what is the same.
// It changes nothing that is known of an endpoint's process: whether it runs, is drained or has stopped.
// ACME's certificates stay unless the backup has later ones. The caller is recorded, as in an [Event].
//
// A service or certificate that this Controller cannot serve is rejected alone, as by [Sink.ReplaceContext].
func (c *Controller) Restore(ctx context.Context, backup []byte, caller string) (Revision, error) {
	state, err := openBackup(backup)
	if err != nil {
		return 0, err
	}
	loaded, err := c.loadShared(ctx, state)
	if err != nil {
		return 0, err
	}
	var rejected map[string][]rejection
	revision, err := c.store.update(newOrigin(caller, replica.RestoreCause), func(tx *txn) error {
		rejected = tx.restore(loaded)
		return nil
	})
	if err != nil {
		return 0, err
	}
	return revision, c.problems.rejectAll(rejected)
}

// openBackup returns the state in a backup's file. One with no checksum is validated as any input is.
func openBackup(file []byte) (json.RawMessage, error) {
	state, intact, err := replica.ReadBackup(file)
	if err != nil {
		return nil, errorf(ErrInvalid, "%w", err)
	}
	var s shared
	if err := strict.Unmarshal(state, &s); err != nil {
		return nil, errorf(ErrInvalid, "the backup cannot be read: %w", err)
	}
	if intact {
		return state, nil
	}
	if err := s.validate(); err != nil {
		return nil, errorf(ErrInvalid, "the backup is damaged: %w", err)
	}
	return state, nil
}

func (s shared) validate() error {
	var f faults
	if len(s.Secret) == 0 {
		f.add("secret", valid.ErrRequired)
	}
	for i, d := range s.Definitions {
		f.addAt("definitions", i, errors.Join(valid.Name(d.Owner), valid.Name(d.Service.Name), d.Service.validate(nil)))
	}
	for i, e := range s.Endpoints {
		f.addAt("endpoints", i, errors.Join(valid.Name(e.Owner), valid.Name(e.Service), e.validate()))
	}
	for _, owner := range slices.Sorted(maps.Keys(s.Certificates)) {
		f.add("certificates", valid.Name(owner))
		for i, c := range s.Certificates[owner] {
			_, err := certs.Parse(c.PEM)
			f.addAt("certificates."+valid.AsLabel(owner), i, err)
		}
	}
	for i, h := range s.Holds {
		f.addAt("holds", i, h.validate())
	}
	for i, o := range s.Overrides {
		f.addAt("overrides", i, o.validate())
	}
	f.add("acme", s.ACME.Validate())
	return f.err()
}
