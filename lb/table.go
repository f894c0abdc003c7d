package lb

import (
	"encoding/json"
	"fmt"
	"iter"

	"github.com/hashicorp/go-memdb"
)

// A table is a typed handle on one of go-memdb's. Rows are immutable: to change one, put a copy.
type table[R any] string

// primary is the name that go-memdb requires of each table's first index.
const primary = "id"

// A view is a consistent snapshot of the store, or a transaction's own state.
type view struct {
	*memdb.Txn
}

// all yields, in order, the rows whose first fields in an index are the given ones.
func (t table[R]) all(v view, index string, fields ...string) iter.Seq[*R] {
	return func(yield func(*R) bool) {
		rows := must(v.Get(string(t), index, fields))
		for row := rows.Next(); row != nil && yield(row.(*R)); { //nolint:forcetypeassert // only put inserts
			row = rows.Next()
		}
	}
}

// first returns the first row that all would yield, or nil.
func (t table[R]) first(v view, index string, fields ...string) *R {
	for row := range t.all(v, index, fields...) {
		return row
	}
	return nil
}

// get returns the row with a primary key, or nil.
func (t table[R]) get(v view, key ...string) *R {
	row, _ := must(v.First(string(t), primary, key)).(*R)
	return row
}

// put stores a row, in memory and on disk.
func (t table[R]) put(tx *txn, row *R) {
	t.note(tx, row)
	tx.writes[t.diskKey(tx, row)] = row
}

// note is put for a change that need not outlast a restart.
func (t table[R]) note(tx *txn, row *R) {
	must(row, tx.Insert(string(t), row))
}

func (t table[R]) delete(tx *txn, row *R) {
	must(row, tx.Delete(string(t), row))
	tx.writes[t.diskKey(tx, row)] = nil
}

func (t table[R]) diskKey(tx *txn, row *R) string {
	return string(t) + "/" + string(tx.schema.Tables[string(t)].Indexes[primary].Indexer.(index[R])(row)) //nolint:forcetypeassert // schema made it
}

func (t table[R]) restore(tx *txn, stored []byte) error {
	row := new(R)
	if err := json.Unmarshal(stored, row); err != nil {
		return err
	}
	t.note(tx, row)
	return nil
}

// schema describes a table whose indexes are all unique.
func (t table[R]) schema(indexes map[string]index[R]) *memdb.TableSchema {
	schema := &memdb.TableSchema{Name: string(t), Indexes: map[string]*memdb.IndexSchema{}}
	for name, fields := range indexes {
		schema.Indexes[name] = &memdb.IndexSchema{
			Name:         name,
			Unique:       true,
			AllowMissing: name != primary,
			Indexer:      fields,
		}
	}
	return schema
}

// An index gives a row's key, or nil to leave the row out.
type index[R any] func(*R) []byte

// key ends each field with a zero, so that a query for "svc1" does not match "svc10".
func key(fields ...string) []byte {
	size := len(fields)
	for _, f := range fields {
		size += len(f)
	}
	k := make([]byte, 0, size)
	for _, f := range fields {
		k = append(append(k, f...), 0)
	}
	return k
}

func (i index[R]) FromObject(row any) (bool, []byte, error) {
	k := i(row.(*R)) //nolint:forcetypeassert // only put inserts
	return k != nil, k, nil
}

func (i index[R]) FromArgs(args ...any) ([]byte, error) {
	return key(args[0].([]string)...), nil //nolint:forcetypeassert // only all and get query
}

// must is for go-memdb's errors, which all mean that the code disagrees with the schema.
func must[T any](v T, err error) T {
	if err != nil {
		panic(fmt.Errorf("lb: store: %w", err))
	}
	return v
}
