package compose

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Project says how to run Compose. What is empty is left to Compose's defaults and its variables.
type Project struct {
	Name, Folder    string
	Files, EnvFiles []string
	// document, if set, is given to Compose in place of the files.
	document []byte
}

// FindProject returns the project that a deploy from the working folder is meant for, as Compose recorded it on a container.
// The containers are all of the engine's, and serving are those that the deploy is to replace.
// It fails rather than start a second project beside theirs.
func FindProject(ctx context.Context, containers, serving []Container) (Project, error) {
	name := os.Getenv("COMPOSE_PROJECT_NAME")
	if running := Running(serving); len(running) > 0 {
		return projectAmong(ctx, running, name)
	}
	for _, candidates := range [][]Container{serving, containers} {
		if meant := meantBy(name, candidates); len(meant) > 0 {
			return recordedBy(meant)
		}
	}
	return Project{}, nil
}

// meantBy returns the containers of the project with a name or, for "", those that were started in the working folder.
func meantBy(name string, containers []Container) []Container {
	return where(containers, func(c Container) bool { return c.project() == name || name == "" && c.isFromHere() })
}

// projectAmong returns the project of one of the running containers.
func projectAmong(ctx context.Context, running []Container, name string) (Project, error) {
	if meant := meantBy(name, running); len(meant) > 0 {
		return recordedBy(meant)
	}
	// A new copy of the folder may give the project's name.
	if services, _ := (Project{}).Services(ctx); len(services) > 0 {
		if meant := meantBy(services[0].project.Name, running); len(meant) > 0 {
			return recordedBy(meant)
		}
	}
	c := running[0]
	return Project{}, fmt.Errorf("%s is of the project %s, which was started in %s: "+
		"deploy from there, or set COMPOSE_PROJECT_NAME=%[2]s", c.Name, c.project(), c.label("project.working_dir"))
}

func (c Container) isFromHere() bool {
	here, _ := os.Stat(".")
	there, err := os.Stat(c.label("project.working_dir"))
	return err == nil && os.SameFile(here, there)
}

var defaultFile = regexp.MustCompile(`^(docker-)?compose(\.override)?\.ya?ml$`)

// recordedBy returns the project of some containers, as the newest was started. Compose's variables win over that.
func recordedBy(containers []Container) (Project, error) {
	c := containers[0]
	if others := where(containers, func(o Container) bool { return o.project() != c.project() }); len(others) > 0 {
		return Project{}, fmt.Errorf("the projects %s and %s were both started in this folder: "+
			"choose one with COMPOSE_PROJECT_NAME",
			c.project(), others[0].project())
	}
	recorded := func(list, variable string) []string {
		if os.Getenv(variable) != "" {
			return nil
		}
		return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	}
	p := Project{
		Name:     c.project(),
		Files:    recorded(c.files(), "COMPOSE_FILE"),
		EnvFiles: recorded(c.label("project.environment_file"), "COMPOSE_ENV_FILES"),
	}
	if c.isFromHere() {
		p.Folder = c.label("project.working_dir")
		return p.withPresentFiles()
	}

	// The recorded files are another folder's, and this one's defaults take the place only of that folder's.
	for _, file := range slices.Concat(p.Files, p.EnvFiles) {
		if base := filepath.Base(file); base != ".env" && !defaultFile.MatchString(base) {
			return Project{}, fmt.Errorf("the project %s was started in another folder, with %s: "+
				"name this one's files in COMPOSE_FILE and COMPOSE_ENV_FILES", p.Name, file)
		}
	}
	return Project{Name: p.Name}, nil
}

// withPresentFiles looks again at a project that may have been started on Compose's default files, since those can come and go.
func (p Project) withPresentFiles() (Project, error) {
	isChosen := func(file string) bool {
		return filepath.Dir(file) != p.Folder || !defaultFile.MatchString(filepath.Base(file))
	}
	if len(p.Files) == 0 || slices.ContainsFunc(p.Files, isChosen) {
		return p, nil
	}
	if slices.ContainsFunc(p.Files, func(file string) bool { _, err := os.Stat(file); return err != nil }) {
		p.Files = nil
		return p, nil
	}
	entries, err := os.ReadDir(p.Folder)
	for _, entry := range entries {
		isOverride := defaultFile.MatchString(entry.Name()) && strings.Contains(entry.Name(), "override")
		if isOverride && !slices.Contains(p.Files, filepath.Join(p.Folder, entry.Name())) {
			base := filepath.Base(p.Files[0])
			return p, fmt.Errorf("the project %s was started without %s: set COMPOSE_FILE=%s:%[2]s to use it, "+
				"or COMPOSE_FILE=%[3]s to leave it out", p.Name, entry.Name(), base)
		}
	}
	return p, err
}

// String returns the command that runs Compose on it.
func (p Project) String() string { return "docker " + strings.Join(p.args(), " ") }

func (p Project) args() []string {
	args := []string{"compose"}
	if p.Name != "" {
		args = append(args, "--project-name", p.Name)
	}
	if p.Folder != "" {
		args = append(args, "--project-directory", p.Folder)
	}
	for _, file := range p.Files {
		args = append(args, "--file", file)
	}
	for _, file := range p.EnvFiles {
		args = append(args, "--env-file", file)
	}
	return args
}

func (p Project) compose(ctx context.Context, progress io.Writer, args ...string) ([]byte, error) {
	if p.document != nil {
		p.Files = []string{standardInput}
	}
	cmd := command(ctx, append(p.args(), args...)...)
	cmd.Stdin = bytes.NewReader(p.document)
	return run(cmd, progress)
}
