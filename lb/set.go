package lb

import "maps"

type set[T comparable] map[T]struct{}

// add reports whether v is new.
func (s *set[T]) add(v T) bool {
	if *s == nil {
		*s = set[T]{}
	}
	before := len(*s)
	(*s)[v] = struct{}{}
	return len(*s) > before
}

func (s *set[T]) has(v T) bool {
	_, ok := (*s)[v]
	return ok
}

// union returns a set with the members of both, and changes neither.
func (s set[T]) union(other set[T]) set[T] {
	if len(other) == 0 {
		return s
	}
	both := maps.Clone(other)
	maps.Copy(both, s)
	return both
}
