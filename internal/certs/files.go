package certs

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// File is the text of a certificate and its key, from one file or two.
type File struct {
	Path, PEM string
}

// Read returns the certificates in a file or folder, and an error for any that it could not read.
func Read(path string) ([]File, error) {
	found, err := find(path)
	var files []File
	for _, parts := range found {
		file := File{Path: parts[0]}
		var failed error
		for _, part := range parts {
			text, err := os.ReadFile(part)
			file.PEM += strings.TrimPrefix(string(text), "\ufeff") + "\n"
			failed = errors.Join(failed, err)
		}
		err = errors.Join(err, failed)
		if failed == nil {
			files = append(files, file)
		}
	}
	return files, err
}

// Version returns text that changes when what Read would return does.
func Version(path string) string {
	found, err := find(path)
	var version strings.Builder
	fmt.Fprint(&version, path, err)
	for _, file := range slices.Concat(found...) {
		if info, err := os.Stat(file); err == nil {
			fmt.Fprint(&version, file, info.Size(), info.Mode(), info.ModTime().UnixNano())
		}
	}
	return version.String()
}
