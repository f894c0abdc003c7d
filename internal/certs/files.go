package certs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// File is the text of a certificate and its key, from one file or two.
type File struct {
	Path, PEM string
}

// find lists the certificates at a path, in order, each as its file and then its key's, if that is apart.
//
// In a folder those are each .pem, .crt or .cer, with a .key of the same name;
// or certbot's fullchain.pem with privkey.pem, there or one folder down.
func find(path string) ([][]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return [][]string{withKey(path)}, nil
	}
	if chain := filepath.Join(path, "fullchain.pem"); exists(chain) {
		return [][]string{withKey(chain)}, nil
	}
	entries, err := os.ReadDir(path)
	var found [][]string
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		chain := filepath.Join(name, "fullchain.pem")
		switch {
		case strings.HasPrefix(entry.Name(), "."), entry.Name() == "ca.crt": // as in a mounted Kubernetes Secret
		case exists(chain):
			found = append(found, withKey(chain))
		case slices.Contains([]string{".pem", ".crt", ".cer"}, strings.ToLower(filepath.Ext(name))):
			found = append(found, withKey(name))
		}
	}
	return found, err
}

func withKey(path string) []string {
	keys := []string{strings.TrimSuffix(path, filepath.Ext(path)) + ".key", path + ".key"}
	if filepath.Base(path) == "fullchain.pem" {
		keys = append(keys, filepath.Join(filepath.Dir(path), "privkey.pem"))
	}
	if i := slices.IndexFunc(keys, exists); i >= 0 {
		return []string{path, keys[i]}
	}
	return []string{path}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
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
