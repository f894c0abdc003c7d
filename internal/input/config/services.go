package config

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/lb"
)

// ParseServices validates a document that holds services alone. Its name is
// for the errors. Faults that reject one service alone are left to the Controller.
func ParseServices(name string, data []byte) (lb.Snapshot, error) {
	var snapshot lb.Snapshot
	err := withDocument(name, data, func(doc *document) error {
		snapshot = doc.services()
		doc.validate(func() error { return lb.ValidateSnapshot(snapshot) })
		if doc.unusable {
			return doc.err()
		}
		return nil
	})
	return snapshot, err
}

// LoadServices reads such a document, and validates it against listeners, if there are any. Every fault is an error.
func LoadServices(path string, listeners []lb.Listener) ([]lb.Service, error) {
	data, err := Read(path)
	if err != nil {
		return nil, err
	}
	var snapshot lb.Snapshot
	err = withDocument(path, data, func(doc *document) error {
		snapshot = doc.services()
		Anchor(path, snapshot.Services)
		c := lb.Config{StateDir: "/", Listeners: listeners}
		if len(listeners) > 0 && c.Validate() == nil {
			c.Services = snapshot.Services
			doc.validate(c.Validate)
		} else {
			doc.validate(func() error { return lb.ValidateSnapshot(snapshot) })
		}
		return doc.err()
	})
	if err == nil {
		err = ReadFiles(snapshot.Services)
	}
	return snapshot.Services, err
}

func (d *document) services() (snapshot lb.Snapshot) {
	if _, exact := d.find("services"); !exact {
		// An empty or half-written file must not pass for "remove everything".
		d.fail(d.root, errors.New(`there is no "services" key; to have none, write "services: []"`))
	}
	d.decode(&snapshot)
	return snapshot
}

// ServiceFiles returns a path, or if it is a folder the service documents in it.
func ServiceFiles(path string) (paths []string, err error) {
	if info, _ := os.Stat(path); info == nil || !info.IsDir() {
		return []string{path}, nil // reading it reports any fault
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		isDocument := slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name))
		if isDocument && name[0] != '.' && !entry.IsDir() {
			paths = append(paths, filepath.Join(path, entry.Name()))
		}
	}
	return paths, err
}
