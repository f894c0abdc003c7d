package lb

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/lbctl/lbctl/internal/journal"
)

// historyPrefix begins the keys of the records, which are on disk beside the tables' rows.
const historyPrefix = "history/"

// restore fills an empty store from the disk.
func (s *store) restore() error {
	tx := s.begin(s.db, origin{})
	defer tx.Abort()
	var records []Record
	revision, err := s.journal.Load(func(key string, value []byte) error {
		if !strings.HasPrefix(key, historyPrefix) {
			return tx.Restore(key, value)
		}
		records = append(records, Record{})
		return json.Unmarshal(value, &records[len(records)-1])
	})
	if err != nil {
		return err
	}

	// The totals and the holds on each endpoint are not stored, since they follow from the rest.
	s.totals.services = len(definitions.List(tx, primary))
	for _, e := range endpoints.List(tx, primary) {
		e.Hold = tx.holdOn(e) // in place: nobody has seen the row yet, and no index has this field
		if !e.Removed {
			s.totals.endpoints++
		}
	}
	tx.Commit()
	s.revision = Revision(revision)
	s.history.restore(records)
	return nil
}

// awaitStored returns nil once a revision is on disk.
func (s *store) awaitStored(ctx context.Context, revision Revision) error {
	err := s.journal.Wait(ctx, uint64(revision))
	switch {
	case errors.As(err, new(journal.CommitError)):
		return errorf(ErrStorage, "the change is in effect, but is not stored, and would be lost in a restart: %w", err)
	case errors.Is(err, journal.ErrClosed):
		return ErrClosed
	default:
		return err
	}
}
