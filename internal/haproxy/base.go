package haproxy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	parser "github.com/haproxytech/client-native/v5/config-parser"
	"github.com/haproxytech/client-native/v5/config-parser/options"
	"github.com/haproxytech/client-native/v5/config-parser/types"

	"github.com/lbctl/lbctl/render"
)

// A base is the user's own config, as far as ours depends on it. It is only
// ever read: the parser drops what it does not know, so HAProxy stays the judge.
type base struct {
	files []string
	// version changes when a file does.
	version string
	guest   render.Guest
	// proxies gives the file and line of each of the user's backends.
	proxies map[string]string
}

// parserMu guards a package variable that client-native writes at each defaults section.
var parserMu sync.Mutex

// Guest implements [Host].
func (f *Files) Guest(context.Context) *render.Guest {
	if f.Base == "" {
		return nil
	}
	f.readBase(expand(f.Base))
	guest := f.base.guest
	return &guest
}

// expand lists a folder's configs, as HAProxy's -f does.
func expand(path string) []string {
	if files, _ := filepath.Glob(filepath.Join(path, "*.cfg")); len(files) > 0 {
		return files
	}
	return []string{path}
}

func (f *Files) readBase(files []string) {
	ours, _ := os.Stat(filepath.Join(f.Dir, render.ConfigFile))
	var version string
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

	f.base = base{files: theirs, version: version, proxies: map[string]string{}}
	hash := sha256.New()
	for _, path := range theirs {
		text, _ := os.ReadFile(path)
		hash.Write(text)
		f.base.read(path, text)
	}
	f.base.guest.Version = fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

func (b *base) read(path string, text []byte) {
	parserMu.Lock()
	p, err := parser.New(options.Reader(bytes.NewReader(text)))
	parserMu.Unlock()
	if err != nil {
		return
	}

	global := func(name string) string { return globalSetting(p, name) }
	b.guest.Chroot = cmp.Or(b.guest.Chroot, global("chroot"))
	b.guest.User = cmp.Or(b.guest.User, global("user"), global("uid"))
	b.guest.HasStateFile = b.guest.HasStateFile || global("server-state-file") != ""
	for line := range strings.SplitSeq(string(text), "\n") {
		if strings.HasPrefix(strings.TrimSpace(line), "ssl-default-bind-") {
			b.guest.BindDefaults += line + "\n"
		}
	}

	for _, kind := range []parser.Section{parser.Backends, parser.Listen} {
		names, _ := p.SectionsGet(kind)
		for number, line := range strings.Split(string(text), "\n") {
			words := strings.Fields(line)
			if len(words) > 1 && words[0] == string(kind) && slices.Contains(names, words[1]) {
				b.proxies[words[1]] = fmt.Sprintf("%s:%d has \"%s %s\"", path, number+1, kind, words[1])
			}
		}
	}
}

// globalSetting returns the value of a keyword in the global section, or "".
func globalSetting(p parser.Parser, name string) string {
	value, _ := p.Get(parser.Global, parser.GlobalSectionName, name)
	switch value := value.(type) {
	case *types.StringC:
		if strings.HasPrefix(value.Value, `"`) { // HAProxy fills in variables only here
			return os.ExpandEnv(strings.Trim(value.Value, `"`))
		}
		return strings.Trim(value.Value, `'`)
	case *types.Int64C:
		return fmt.Sprint(value.Value)
	default:
		return ""
	}
}
