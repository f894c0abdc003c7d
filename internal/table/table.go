// Package table gives go-memdb's tables types, and notes which rows a transaction changes.
//
// Rows are immutable: to change one, put a copy.
package table

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	memdb "github.com/hashicorp/go-memdb"

	"github.com/lbctl/lbctl/internal/valid"
)

// Primary names each table's first index, as go-memdb requires.
const Primary = "id"

// Table is a handle on the rows of one type.
type Table[R any] struct {
	name    string
	primary Index[R]
	indexes map[string]indexer[R]
	derived bool
}

// An indexer is an [Index] or a [MultiIndex].
type indexer[R any] interface {
	memdb.Indexer
	Has(row *R) bool
}

// New describes a table. Every index is unique, and one must be named [Primary].
func New[R any](name string, indexes map[string]Index[R]) Table[R] {
	t := Table[R]{name: name, primary: indexes[Primary], indexes: map[string]indexer[R]{}}
	for name, index := range indexes {
		t.indexes[name] = index
	}
	return t
}

// With returns the table with one more index. No two rows may share a key in it.
func (t Table[R]) With(name string, index MultiIndex[R]) Table[R] {
	t.indexes = maps.Clone(t.indexes)
	t.indexes[name] = index
	return t
}

// Derived returns the table as one whose rows follow from the others, so that [DB.Dump] leaves them out.
func (t Table[R]) Derived() Table[R] {
	t.derived = true
	return t
}

// All yields, in order, the rows whose first fields in an index are the given ones.
func (t Table[R]) All(r Reader, index string, fields ...string) iter.Seq[*R] {
	txn := r.reader()
	return func(yield func(*R) bool) {
		rows, err := txn.Get(t.name, index, fields)
		check(err)
		for row := rows.Next(); row != nil; row = rows.Next() {
			if !yield(row.(*R)) { //nolint:forcetypeassert // only Cache inserts
				return
			}
		}
	}
}

// From is [Table.All] in the primary index, but the last field need only begin a row's.
func (t Table[R]) From(r Reader, fields ...string) iter.Seq[*R] {
	return t.All(r, Primary+"_prefix", fields...)
}

// List is [Table.All] as a slice, for a caller who changes the table while going through it.
func (t Table[R]) List(r Reader, index string, fields ...string) []*R {
	return slices.Collect(t.All(r, index, fields...))
}

// First returns the first row that [Table.All] would yield, or nil.
func (t Table[R]) First(r Reader, index string, fields ...string) *R {
	return first(t.All(r, index, fields...))
}

func first[R any](rows iter.Seq[*R]) *R {
	for row := range rows {
		return row
	}
	return nil
}

// Get returns the row with a primary key, or nil.
func (t Table[R]) Get(r Reader, key ...string) *R {
	found, err := r.reader().First(t.name, Primary, key)
	check(err)
	row, _ := found.(*R)
	return row
}

// Put stores a row, and lists it in [Txn.Changed].
func (t Table[R]) Put(w Writer, row *R) {
	t.Cache(w, row)
	w.writer().Changed[t.path(row)] = row
}

// Cache is Put for a change that need not outlast a restart: it is not listed.
func (t Table[R]) Cache(w Writer, row *R) {
	check(w.writer().txn.Insert(t.name, row))
}

// Delete removes a row, and lists that in [Txn.Changed].
func (t Table[R]) Delete(w Writer, row *R) {
	t.Drop(w, row)
	w.writer().Changed[t.path(row)] = nil
}

// Drop is to Delete what Cache is to Put.
func (t Table[R]) Drop(w Writer, row *R) { check(w.writer().txn.Delete(t.name, row)) }

// isIndexed reports whether any index but the primary one would have a row.
func (t Table[R]) isIndexed(row *R) bool {
	for name, index := range t.indexes {
		if name != Primary && index.Has(row) {
			return true
		}
	}
	return false
}

func (t Table[R]) path(row *R) string {
	return t.name + "/" + string(t.primary(row))
}

func (t Table[R]) dump(v View) iter.Seq2[string, any] { return t.withPaths(t.All(v, Primary)) }

// withPaths yields those of some rows that are to be stored.
func (t Table[R]) withPaths(rows iter.Seq[*R]) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for row := range rows {
			if t.derived || !yield(t.path(row), row) {
				return
			}
		}
	}
}

func (t Table[R]) restore(tx *Txn, stored []byte) error { return decodeInto(tx, stored, t.Cache) }

func decodeInto[R any](tx *Txn, stored []byte, put func(Writer, *R)) error {
	row := new(R)
	if err := valid.UnmarshalStrict(stored, row); err != nil {
		return err
	}
	put(tx, row)
	return nil
}

func (t Table[R]) schemas() []*memdb.TableSchema {
	schema := &memdb.TableSchema{Name: t.name, Indexes: map[string]*memdb.IndexSchema{}}
	for name, index := range t.indexes {
		schema.Indexes[name] = &memdb.IndexSchema{
			Name:         name,
			Unique:       true,
			AllowMissing: name != Primary,
			Indexer:      index,
		}
	}
	return []*memdb.TableSchema{schema}
}

// check is for go-memdb's errors, which all mean that the code disagrees with the schema.
func check(err error) {
	if err != nil {
		panic(fmt.Errorf("table: %w", err))
	}
}
