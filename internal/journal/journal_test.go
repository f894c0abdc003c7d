package journal_test

import (
	"context"
	"errors"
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

func (*disk) Verify() error                { return nil }
func (*disk) Rewrite([]statedir.Row) error { return errors.ErrUnsupported }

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
