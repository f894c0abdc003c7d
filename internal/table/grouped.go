package table

import (
	"iter"
	"slices"

	memdb "github.com/hashicorp/go-memdb"
)

// Grouped is a [Table] for many rows. An entry of an index takes as much memory as a large row does, so
// the rows whose keys have one first field share an entry, and only those that another index has get their own.
// A transaction that changes a group costs in proportion to its size, once.
type Grouped[R any] struct {
	fields func(*R) Fields
	groups Table[group[R]]
	// indexed has the rows that are in any index but the primary one.
	indexed Table[R]
}

// Fields are the parts of a primary key.
type Fields [3]string

type group[R any] struct {
	name string
	// rows are in order. The transaction with the mark may change them in place, since nobody else has seen them.
	rows []*R
	mark *mark
}

// A mark stands for a transaction, and keeps none of its memory alive.
type mark struct{ _ byte }

// Group returns a table with the name and the indexes of another, whose primary key has the given fields.
func Group[R any](t Table[R], fields func(*R) Fields) Grouped[R] {
	name := func(g *group[R]) []byte { return Key(g.name) }
	return Grouped[R]{fields: fields, indexed: t, groups: New(t.name+" groups", map[string]Index[group[R]]{Primary: name})}
}

// All is [Table.All]. The caller must not add or delete rows meanwhile.
func (t Grouped[R]) All(r Reader, index string, fields ...string) iter.Seq[*R] {
	switch {
	case index != Primary:
		return t.indexed.All(r, index, fields...)
	case len(fields) > 0:
		return slices.Values(t.under(r, fields))
	}
	return func(yield func(*R) bool) {
		for rows := range t.Groups(r) {
			for _, row := range rows {
				if !yield(row) {
					return
				}
			}
		}
	}
}

// Groups yields the rows of each group, of which there is at least one. The caller must not change the lists.
func (t Grouped[R]) Groups(r Reader) iter.Seq[[]*R] {
	return func(yield func([]*R) bool) {
		for g := range t.groups.All(r, Primary) {
			if !yield(g.rows) {
				return
			}
		}
	}
}

// under returns the rows whose keys begin with some fields, as a part of their group's own list.
func (t Grouped[R]) under(r Reader, fields []string) []*R {
	g := t.groups.Get(r, fields[0])
	if g == nil {
		return nil
	}
	if len(fields) == 1 {
		return g.rows
	}
	first, _ := t.search(g.rows, fields)
	end := first
	for end < len(g.rows) && t.compare(g.rows[end], fields) == 0 {
		end++
	}
	return g.rows[first:end]
}

func (t Grouped[R]) search(rows []*R, fields []string) (int, bool) {
	return slices.BinarySearchFunc(rows, fields, t.compare)
}

// compare orders a row of a group against the beginning of a key.
func (t Grouped[R]) compare(row *R, fields []string) int {
	own := t.fields(row)
	return slices.Compare(own[1:len(fields)], fields[1:])
}

// List is [Table.List].
func (t Grouped[R]) List(r Reader, index string, fields ...string) []*R {
	if index == Primary && len(fields) > 0 {
		return slices.Clone(t.under(r, fields))
	}
	return slices.Collect(t.All(r, index, fields...))
}

// First is [Table.First].
func (t Grouped[R]) First(r Reader, index string, fields ...string) *R {
	return first(t.All(r, index, fields...))
}

// Get is [Table.Get].
func (t Grouped[R]) Get(r Reader, key ...string) *R {
	if rows := t.under(r, key); len(rows) > 0 && len(key) == len(Fields{}) {
		return rows[0]
	}
	return nil
}

// Put is [Table.Put].
func (t Grouped[R]) Put(w Writer, row *R) {
	t.Cache(w, row)
	w.writer().Changed[t.indexed.path(row)] = row
}

// Cache is [Table.Cache].
func (t Grouped[R]) Cache(w Writer, row *R) {
	key := t.fields(row)
	g := t.edit(w.writer(), key[0])
	i, found := t.search(g.rows, key[:])
	isIndexed := t.indexed.isIndexed(row)
	if isIndexed {
		t.indexed.Cache(w, row)
	}
	if !found {
		g.rows = slices.Insert(g.rows, i, row)
		return
	}
	if old := g.rows[i]; !isIndexed && t.indexed.isIndexed(old) {
		t.indexed.Drop(w, old)
	}
	g.rows[i] = row
}

// Delete is [Table.Delete].
func (t Grouped[R]) Delete(w Writer, row *R) {
	key := t.fields(row)
	g := t.edit(w.writer(), key[0])
	i, found := t.search(g.rows, key[:])
	if !found {
		check(memdb.ErrNotFound)
	}
	if t.indexed.isIndexed(g.rows[i]) {
		t.indexed.Drop(w, row)
	}
	g.rows = slices.Delete(g.rows, i, i+1)
	if len(g.rows) == 0 {
		t.groups.Drop(w, g)
	}
	w.writer().Changed[t.indexed.path(row)] = nil
}

// edit returns a group that a transaction may change in place.
func (t Grouped[R]) edit(tx *Txn, name string) *group[R] {
	old := t.groups.Get(tx.Reader(), name)
	if old != nil && old.mark == tx.mark {
		return old
	}
	g := &group[R]{name: name, mark: tx.mark}
	if old != nil {
		g.rows = slices.Clone(old.rows)
	}
	t.groups.Cache(tx, g)
	return g
}

func (t Grouped[R]) dump(v View) iter.Seq2[string, any] {
	return t.indexed.withPaths(t.All(v, Primary))
}

func (t Grouped[R]) restore(tx *Txn, stored []byte) error { return decodeInto(tx, stored, t.Cache) }

func (t Grouped[R]) schemas() []*memdb.TableSchema {
	return slices.Concat(t.indexed.schemas(), t.groups.schemas())
}
