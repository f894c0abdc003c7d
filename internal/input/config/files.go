package config

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/lbctl/lbctl/internal/htpasswd"
	"github.com/lbctl/lbctl/internal/textfile"
	"github.com/lbctl/lbctl/lb"
)

// This file is about the files that rules name: of users, and of error pages.

// rulesOf points to those of each service and route, with the beginning of their keys.
func rulesOf(services []lb.Service) iter.Seq2[string, *lb.Rules] {
	return func(yield func(string, *lb.Rules) bool) {
		for i := range services {
			s := &services[i]
			if !yield(fmt.Sprintf("services[%d].", i), &s.Rules) {
				return
			}
			for j := range s.Routes {
				if !yield(fmt.Sprintf("services[%d].routes[%d].", i, j), &s.Routes[j].Rules) {
					return
				}
			}
		}
	}
}

func hasUsersFile(r *lb.Rules) bool { return r.BasicAuth != nil && r.BasicAuth.File != "" }

// Anchor makes the relative paths in services start at the folder of the file that they are from.
func Anchor(file string, services []lb.Service) {
	for _, s := range services {
		if s.TLS != nil {
			s.TLS.CAFile = resolvePath(file, s.TLS.CAFile)
		}
	}
	anchorRules(file, services)
}

func anchorRules(file string, services []lb.Service) {
	for _, r := range rulesOf(services) {
		anchorFiles(file, r)
	}
}

func anchorFiles(file string, r *lb.Rules) {
	if hasUsersFile(r) {
		r.BasicAuth.File = resolvePath(file, r.BasicAuth.File)
	}
	anchorPages(file, r.ErrorPageFiles)
}

func anchorPages(file string, paths map[int]string) {
	for status, path := range paths {
		paths[status] = resolvePath(file, path)
	}
}

// NamedFiles returns the paths of those that some services name.
func NamedFiles(services []lb.Service) (paths []string) {
	for _, r := range rulesOf(services) {
		if hasUsersFile(r) {
			paths = append(paths, r.BasicAuth.File)
		}
		paths = slices.AppendSeq(paths, maps.Values(r.ErrorPageFiles))
	}
	slices.Sort(paths)
	return paths
}

// ReadFiles puts what each has in the place of its name.
func ReadFiles(services []lb.Service) error { return new(Library).ReadFiles(services) }

// A Library remembers the last good content of each file. The zero value is empty.
type Library struct {
	users map[string][]string
	pages map[string]string
}

// ReadFiles is the function of that name. It goes on past a file that cannot be read, and takes what that last had.
// A list of users that has been emptied, or has never been read, has none, and so lets nobody in.
func (l *Library) ReadFiles(services []lb.Service) error {
	if l.users == nil {
		l.users, l.pages = map[string][]string{}, map[string]string{}
	}
	var first error
	for key, r := range rulesOf(services) {
		if err := l.readUsers(r); err != nil && first == nil {
			first = &lb.FieldError{Field: key + "basic_auth.file", Err: err}
		}
		if err := l.readPages(r); err != nil && first == nil {
			first = &lb.FieldError{Field: key + "error_page_files", Err: err}
		}
	}
	return first
}

func (l *Library) readUsers(r *lb.Rules) error {
	if !hasUsersFile(r) {
		return nil
	}
	a := r.BasicAuth
	lines, err := htpasswd.Read(a.File)
	if err == nil || errors.Is(err, htpasswd.ErrNoUsers) {
		l.users[a.File] = lines
	}
	a.Users, a.File = append(a.Users, l.users[a.File]...), ""
	return err
}

func (l *Library) readPages(r *lb.Rules) error {
	pages, err := textfile.ReadPages(r.ErrorPages, r.ErrorPageFiles)
	if err != nil {
		pages = map[int]string{}
		maps.Copy(pages, r.ErrorPages)
	}
	for status, path := range r.ErrorPageFiles {
		if err == nil {
			l.pages[path] = pages[status]
		} else if last, known := l.pages[path]; known {
			pages[status] = last
		}
	}
	r.ErrorPages, r.ErrorPageFiles = pages, nil
	return err
}

// WithFiles is [ReadFiles] for a document of services that is on its way to a daemon, which reads no file for a caller.
// A document that names no such file is returned as it is. It also returns the [Warnings].
func WithFiles(path string, data []byte) (_ []byte, warnings []string, err error) {
	if text := narrow(data); !bytes.Contains(text, []byte("basic_auth")) && !bytes.Contains(text, []byte("error_page")) {
		return data, nil, nil
	}
	err = withDocument(path, data, func(doc *document) error {
		snapshot := doc.services()
		warnings = Warnings(lb.Config{Services: snapshot.Services})
		if len(NamedFiles(snapshot.Services)) == 0 {
			return nil
		}
		doc.validate(func() error { return lb.ValidateSnapshot(snapshot) }) // here, while the lines are still the file's
		if doc.unusable {
			return doc.err()
		}
		anchorRules(path, snapshot.Services)
		if err := ReadFiles(snapshot.Services); err != nil {
			doc.validate(func() error { return err })
			return doc.err()
		}
		data = encode(reflect.ValueOf(snapshot))
		return nil
	})
	return data, warnings, err
}

var fileName = regexp.MustCompile(`^(\.{0,2}/[^\s<]+|[^\s<]+\.(html?|http|txt))$`)

// Warnings returns what is valid in a config, and is hardly meant.
func Warnings(c lb.Config) (warnings []string) {
	var all []map[int]string
	for _, l := range c.Listeners {
		all = append(all, l.ErrorPages)
	}
	for _, r := range rulesOf(c.Services) {
		all = append(all, r.ErrorPages)
	}
	for _, pages := range all {
		for _, status := range slices.Sorted(maps.Keys(pages)) {
			if fileName.MatchString(pages[status]) {
				const warning = "the page for %d is the very text %.100q: to serve that file, put it under error_page_files"
				warnings = append(warnings, fmt.Sprintf(warning, status, pages[status]))
			}
		}
	}
	return warnings
}
