// Package set is a set whose zero value is ready to use.
package set

import "maps"

// Set holds each of its members once.
type Set[T comparable] map[T]struct{}

// Add reports whether v is new.
func (s *Set[T]) Add(v T) bool {
	if *s == nil {
		*s = Set[T]{}
	}
	before := len(*s)
	(*s)[v] = struct{}{}
	return len(*s) > before
}

// Has reports whether v is a member.
func (s Set[T]) Has(v T) bool {
	_, ok := s[v]
	return ok
}

// Union returns a set with the members of both, and changes neither.
func (s Set[T]) Union(other Set[T]) Set[T] {
	if len(other) == 0 {
		return s
	}
	both := maps.Clone(other)
	maps.Copy(both, s)
	return both
}
