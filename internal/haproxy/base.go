package haproxy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// A base is the user's own config, as far as ours depends on it. It is only ever read.
type base struct {
	files []string
	// version changes when a file does, or the environment.
	version  string
	base     worker.BaseConfig
	sections []*section
	// global has the lines of all the global sections.
	global section
}

// BaseConfig implements [Host].
func (f *Files) BaseConfig(context.Context) *worker.BaseConfig {
	if f.Base == "" {
		return nil
	}
	f.readBase(expand(f.Base), nil)
	base := f.base.base
	return &base
}

// BaseVersion implements [Host].
func (f *Files) BaseVersion() string { return f.base.version }

// expand lists a folder's configs, as HAProxy's -f does.
func expand(path string) []string {
	if files, _ := filepath.Glob(filepath.Join(path, "*.cfg")); len(files) > 0 {
		return files
	}
	return []string{path}
}

// readBase takes HAProxy's environment, if that is not ours.
func (f *Files) readBase(files []string, env map[string]string) {
	ours, _ := os.Stat(filepath.Join(f.Dir, render.ConfigFile))
	version := fmt.Sprint(len(env))
	var theirs []string
	for _, path := range files {
		info, err := os.Stat(path)
		if err != nil || ours != nil && os.SameFile(info, ours) {
			continue
		}
		theirs = append(theirs, path)
		version += fmt.Sprint(path, info.Size(), info.ModTime())
	}
	if version == f.base.version {
		return
	}

	s := scanner{env: map[string]string{}, binary: f.Binary}
	maps.Copy(s.env, env)
	hash := sha256.New()
	for _, path := range theirs {
		text, _ := os.ReadFile(path)
		hash.Write(text)
		s.scan(path, string(text))
	}
	if s.err != nil { // the next call tries again, and the last whole reading holds until then
		if f.base.version == "" {
			f.base.base.Unread = s.err.Error()
		}
		return
	}
	f.base = newBase(s.sections)
	f.base.files = theirs
	f.base.version = version
	f.base.base.Version = fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

// fitted has the beginnings of the global keywords that our config must fit.
var fitted = []string{
	"ssl-default-bind-", "httpclient.ssl.", "lua-load", "tune.lua.bool",
	"tune.bufsize", "tune.maxrewrite", "tune.http.maxhdr", "zero-warning",
}

func newBase(sections []*section) base {
	b := base{sections: sections}
	for _, s := range sections {
		if s.kind == "global" {
			b.global.lines = append(b.global.lines, s.lines...)
		}
		if _, found := s.setting("default-server"); found && s.kind == "defaults" && s.name != "" {
			b.base.Settings = "default-server\n"
		}
	}
	b.base.Chroot = b.global.value("chroot")
	b.base.User = cmp.Or(b.global.value("user"), b.global.value("uid"))
	b.base.BindPrefix = bindPrefix(b.global.lines)
	b.base.HasStateFile = b.global.value("server-state-file") != ""
	for _, words := range b.global.lines {
		if slices.ContainsFunc(fitted, func(prefix string) bool { return strings.HasPrefix(words[0], prefix) }) {
			b.base.Settings += strings.Join(words, " ") + "\n"
		}
	}
	return b
}

// bindPrefix returns the one that some global lines give to unix-bind, or "". A folder is given with no symlink in it.
func bindPrefix(lines [][]string) string {
	for _, words := range lines {
		i := slices.Index(words, "prefix")
		if words[0] != "unix-bind" || i < 0 || i+1 == len(words) {
			continue
		}
		if folder, err := filepath.EvalSymlinks(words[i+1] + "/."); err == nil {
			return strings.TrimSuffix(folder, "/") + "/"
		}
		return strings.TrimSuffix(words[i+1], "/")
	}
	return ""
}

// backend returns the user's backend or listen section of a name, or nil.
func (b *base) backend(name string) *section {
	for _, s := range b.sections {
		if s.isBackend() && s.name == name {
			return s
		}
	}
	return nil
}

// Advice returns what the user should change in their own config, though HAProxy accepts it.
func (f *Files) Advice() (advice []string) {
	for _, s := range f.base.sections {
		_, keepsIdle := s.setting("option", "idle-close-on-response")
		if (s.kind == "frontend" || s.kind == "listen") && s.value("mode") == "http" && !keepsIdle {
			advice = append(advice, fmt.Sprintf(`%s, whose idle clients can lose a request at each reload, `+
				`and so at each restart of an endpoint: add "option idle-close-on-response" to it, or to its defaults`, s))
		}
	}
	return advice
}
