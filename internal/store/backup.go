package store

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

// Backup returns a file with the state that a fleet would share.
func (s *Store) Backup() ([]byte, error) { return replica.Backup(s.Export().State) }

// Restore puts a backup in force. What is rejected alone comes as an error beside the revision.
func (s *Store) Restore(ctx context.Context, backup []byte, caller string) (spec.Revision, error) {
	state, err := OpenBackup(backup)
	if err != nil {
		return 0, err
	}
	loaded, err := s.loadShared(ctx, state)
	if err != nil {
		return 0, err
	}
	var rejected map[string][]rejection
	revision, err := s.update(newOrigin(caller, replica.RestoreCause), func(tx *txn) error {
		rejected = tx.restore(loaded)
		return nil
	})
	if err != nil {
		return 0, err
	}
	return revision, s.problems.rejectAll(rejected)
}

// OpenBackup returns the state in a backup's file. One with no checksum is validated as any input is.
func OpenBackup(file []byte) (json.RawMessage, error) {
	state, intact, err := replica.ReadBackup(file)
	if err != nil {
		return nil, fault.Errorf(spec.ErrInvalid, "%w", err)
	}
	var s shared
	if err := valid.UnmarshalStrict(state, &s); err != nil {
		return nil, fault.Errorf(spec.ErrInvalid, "the backup cannot be read: %w", err)
	}
	if intact {
		return state, nil
	}
	if err := s.validate(); err != nil {
		return nil, fault.Errorf(spec.ErrInvalid, "the backup is damaged: %w", err)
	}
	return state, nil
}

func (s shared) validate() error {
	var f fault.List
	if len(s.Secret) == 0 {
		f.Add("secret", valid.ErrRequired)
	}
	for i, d := range s.Definitions {
		f.AddAt("definitions", i, errors.Join(valid.Name(d.Owner), valid.Name(d.Service.Name), validate.Service(d.Service, nil)))
	}
	for i, e := range s.Endpoints {
		f.AddAt("endpoints", i, errors.Join(valid.Name(e.Owner), valid.Name(e.Service), validate.Endpoint(e.Endpoint)))
	}
	for _, owner := range slices.Sorted(maps.Keys(s.Certificates)) {
		f.Add("certificates", valid.Name(owner))
		for i, c := range s.Certificates[owner] {
			_, err := certs.Parse(c.PEM)
			f.AddAt("certificates."+valid.AsLabel(owner), i, err)
		}
	}
	for i, h := range s.Holds {
		f.AddAt("holds", i, validate.Selector(h.Selector))
	}
	for i, o := range s.Overrides {
		f.AddAt("overrides", i, validate.Override(o))
	}
	for i, r := range s.Releases {
		f.AddAt("releases", i, checkReleases(r))
	}
	f.Add("acme", s.ACME.Validate())
	return f.Err()
}
