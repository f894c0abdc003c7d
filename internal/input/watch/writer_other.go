//go:build !linux

package watch

func openForWriting(string) bool { return false }
