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

// Any reports whether some member passes a test.
func (s Set[T]) Any(test func(T) bool) bool {
	for v := range s {
		if test(v) {
			return true
		}
	}
	return false
}

// AddAll adds the members of another set.
func (s *Set[T]) AddAll(other Set[T]) {
	for v := range other {
		s.Add(v)
	}
}
