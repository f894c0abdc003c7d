package lb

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
