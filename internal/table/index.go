package table

// Index gives a row's [Key], or nil to leave the row out.
type Index[R any] func(*R) []byte

// MultiIndex gives any number of [Key]s for a row, which is then found under each.
type MultiIndex[R any] func(*R) [][]byte

// Where returns an index with only the rows that pass a test.
func Where[R any](key func(*R) []byte, test func(*R) bool) Index[R] {
	return func(row *R) []byte {
		if !test(row) {
			return nil
		}
		return key(row)
	}
}

// Has reports whether the index would have a row.
func (i Index[R]) Has(row *R) bool { return i(row) != nil }

// Has reports whether the index would have a row.
func (i MultiIndex[R]) Has(row *R) bool { return len(i(row)) > 0 }

// Key ends each field with a zero, so that a query for "svc1" does not match "svc10".
func Key(fields ...string) []byte {
	size := len(fields)
	for _, field := range fields {
		size += len(field)
	}
	key := make([]byte, 0, size)
	for _, field := range fields {
		key = append(key, field...)
		key = append(key, 0)
	}
	return key
}

// FromObject implements go-memdb's indexer.
func (i Index[R]) FromObject(row any) (bool, []byte, error) {
	key := i(row.(*R)) //nolint:forcetypeassert // only Cache inserts
	return key != nil, key, nil
}

// FromArgs implements go-memdb's indexer.
func (i Index[R]) FromArgs(args ...any) ([]byte, error) {
	return Key(args[0].([]string)...), nil //nolint:forcetypeassert // only All and Get query
}

// PrefixFromArgs implements go-memdb's indexer of prefixes.
func (i Index[R]) PrefixFromArgs(args ...any) ([]byte, error) {
	key, err := i.FromArgs(args...)
	return key[:len(key)-1], err
}

// FromObject implements go-memdb's indexer.
func (i MultiIndex[R]) FromObject(row any) (bool, [][]byte, error) {
	keys := i(row.(*R)) //nolint:forcetypeassert // only Cache inserts
	return len(keys) > 0, keys, nil
}

// FromArgs implements go-memdb's indexer.
func (i MultiIndex[R]) FromArgs(args ...any) ([]byte, error) {
	return Index[R](nil).FromArgs(args...)
}
