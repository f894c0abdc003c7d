package journal_test

import (
	"context"
	"errors"
	"iter"
	"maps"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/journal"
	"github.com/lbctl/lbctl/internal/statedir"
)

type disk struct {
	full atomic.Bool
	rows map[string]string
}

func (d *disk) Load(visit func(statedir.Row) error) error {
	for key, value := range d.rows {
		if err := visit(statedir.Row{Key: key, Value: []byte(value)}); err != nil {
			return err
		}
	}
	return nil
}

func (d *disk) Commit(rows []statedir.Row) error {
	if d.full.Load() {
		return assert.AnError
	}
	for _, row := range rows {
		d.rows[row.Key] = string(row.Value)
		if row.Value == nil {
			delete(d.rows, row.Key)
		}
	}
	return nil
}

func (*disk) Verify() error { return nil }

func (d *disk) Rewrite(chunks iter.Seq2[[]statedir.Row, error]) error {
	if d.full.Load() {
		return assert.AnError
	}
	clear(d.rows)
	for rows, err := range chunks {
		if err = errors.Join(err, d.Commit(rows)); err != nil {
			return err
		}
	}
	return nil
}

// wholeStore is at revision 2, and has no cause to be written anew but its size.
type wholeStore struct {
	t    *testing.T
	rows journal.Rows
}

func (s wholeStore) Dump() (uint64, iter.Seq2[string, any]) { return 2, maps.All(s.rows) }
func (s wholeStore) Rewritten(cause error)                  { assert.NoError(s.t, cause) }

func TestAHugeChangeIsStoredWholeAlsoAfterAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows, want := journal.Rows{}, map[string]string{"revision/": "2"}
		for i := range 7777 {
			rows[strconv.Itoa(i)], want[strconv.Itoa(i)] = i, strconv.Itoa(i)
		}
		d := &disk{rows: map[string]string{"gone": "0"}}
		d.full.Store(true)
		j := journal.New(d, wholeStore{t: t, rows: rows})
		go j.Run(t.Context(), func(uint64) {}, func(error) {})

		j.Add(1, journal.Rows{"0": -1})
		j.Add(2, rows)
		require.ErrorAs(t, j.Wait(t.Context(), 2), new(journal.CommitError))
		d.full.Store(false)
		time.Sleep(10 * time.Second)
		require.NoError(t, j.Wait(t.Context(), 2))
		assert.Equal(t, want, d.rows)
	})
}

func TestAFailedCommitIsTriedAgainUnderLaterChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{rows: map[string]string{"gone": "0"}}
		d.full.Store(true)
		j := journal.New(d, nil)
		ctx, cancel := context.WithCancel(t.Context())
		go j.Run(ctx, func(uint64) {}, func(error) {})

		j.Add(1, journal.Rows{"a": 1, "b": 1, "gone": nil})
		require.ErrorAs(t, j.Wait(ctx, 1), new(journal.CommitError))
		d.full.Store(false)
		j.Add(2, journal.Rows{"b": 2})
		require.NoError(t, j.Wait(ctx, 2))
		cancel()
		time.Sleep(time.Second)
		require.NoError(t, j.Close())
		require.ErrorIs(t, j.Wait(t.Context(), 3), journal.ErrClosed)

		rows := map[string]string{}
		revision, err := journal.New(d, nil).Load(func(key string, value []byte) error {
			rows[key] = string(value)
			return nil
		})
		require.NoError(t, err)
		assert.Equal(t, uint64(2), revision)
		assert.Equal(t, map[string]string{"a": "1", "b": "2"}, rows)
	})
}
