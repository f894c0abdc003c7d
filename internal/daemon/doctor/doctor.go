// Package doctor finds what keeps a running daemon from its work, as the user that it runs as, and gives the cure for each.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/lb"
)

// Finding is the outcome of one check.
type Finding struct {
	Check string `json:"check"`
	// Level is "ok", "warning" or "fault".
	Level  string `json:"level"`
	Detail string `json:"detail"`
	Cure   string `json:"cure,omitempty"`
}

// The levels.
const (
	OK      = "ok"
	Warning = "warning"
	Fault   = "fault"
)

// Patient is a daemon.
type Patient struct {
	// ConfigFile is empty if it has none.
	ConfigFile string
	Controller *lb.Controller
	Status     lb.Status
}

type findings []Finding

func (f *findings) add(check, level, cure, format string, args ...any) {
	detail := escape.Line(secret.Redact(fmt.Sprintf(format, args...)))
	*f = append(*f, Finding{Check: check, Level: level, Detail: detail, Cure: cure})
}

// Examine makes all the checks. It leaves nothing changed.
func Examine(ctx context.Context, p Patient) []Finding {
	var f findings
	f.add("user", OK, "", "lbctl runs as %s", userName())
	if p.ConfigFile != "" {
		f.config(ctx, p.ConfigFile)
	}
	if h := p.Status.HAProxy; p.Status.Ready {
		f.add("haproxy", OK, "", "HAProxy %s answers, and has bound every listener in force", h.Version)
	} else {
		f.add("haproxy", Fault, "see its problem below, or wait until it has started", "it is not confirmed to serve")
	}
	for _, s := range p.Status.Sources {
		if s.Error == "" && !s.LastSync.IsZero() {
			f.add("source", OK, "", "%s is followed", s.Name)
		} else if s.Error == "" {
			f.add("source", Warning, "wait, and ask again", "%s has not reported yet", s.Name)
		}
	}
	f.dnsProvider(ctx, p)
	f.endpoints(ctx, p)
	for _, problem := range p.Status.Problems {
		f.add(string(problem.Kind), Fault, cureFor(problem), "%s: %s", problem.Subject, problem.Message)
	}
	return f
}

func userName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return strconv.Itoa(os.Geteuid())
}

// config reads the file anew, and all that it names, as the next start would.
func (f *findings) config(ctx context.Context, path string) {
	file, err := config.Load(path)
	if err == nil {
		err = lb.Check(ctx, file.Config)
	}
	if err != nil {
		f.add("config", Fault, cmp.Or(accessCure(err.Error()), `mend it: "lbctl check" shows each fault`), "%v", err)
	} else {
		f.add("config", OK, "", "%s, and each file that it names, can be read and loaded", path)
	}
	for _, warning := range append(Advice(ctx, file.Config), file.Hints...) {
		f.add("config", Warning, "", "%s", warning)
	}
	if file.StateDir == "" {
		return
	}
	probe, err := os.CreateTemp(file.StateDir, ".doctor")
	if err == nil {
		err = errors.Join(probe.Close(), os.Remove(probe.Name()))
	}
	if err != nil {
		f.add("state", Fault, "give "+userName()+" that folder, or set state_dir to one of its own", "%v", err)
	} else {
		f.add("state", OK, "", "%s can be written", file.StateDir)
	}
}

// Advice returns what should change in a config and the user's own HAProxy config, though both are valid.
func Advice(ctx context.Context, c lb.Config) []string {
	theirs := haproxy.Files{Dir: c.StateDir, Base: c.HAProxy.BaseConfig}
	theirs.BaseConfig(ctx)
	return append(config.Warnings(c), theirs.Advice()...)
}

// maxExplained bounds the endpoints that get a finding of their own.
const maxExplained = 20

func (f *findings) endpoints(ctx context.Context, p Patient) {
	var serving, unreached int
	for _, s := range p.Status.Services {
		for _, e := range s.Endpoints {
			switch e.State {
			case lb.Serving:
				serving++
			case lb.Down, lb.Starting:
				if unreached++; unreached <= maxExplained {
					f.explain(ctx, p, e)
				}
			default: // someone has taken it out, or it is on standby
			}
		}
	}
	if unreached == 0 {
		f.add("endpoints", OK, "", "%d serve, and none fails its check", serving)
	} else if unreached > maxExplained {
		f.add("endpoints", Fault, "lbctl status", "%d more are not reached", unreached-maxExplained)
	}
}

func (f *findings) explain(ctx context.Context, p Patient, e lb.EndpointStatus) {
	subject := e.Service + "/" + e.ID
	cure := "lbctl why " + subject
	if why, _ := p.Controller.Explain(ctx, subject); len(why) > 0 {
		cure = cmp.Or(why[0].Cure, cure)
	}
	f.add("endpoints", Fault, cure, "%s at %s is %s: %s", subject, e.Address, e.State, e.Reason)
}

var cures = map[lb.ProblemKind]string{
	lb.ProblemHAProxyOutdated:    "lbctl reload",
	lb.ProblemConfigUnloadable:   "mend what HAProxy names, before anything restarts it",
	lb.ProblemHAProxyUnreachable: "see that HAProxy runs, and read its log",
	lb.ProblemStorageFailing:     "make room on that disk, and see that lbctl may write there",
	lb.ProblemSourceFailing:      "see that it runs, and can be reached from here",
	lb.ProblemCertificateInvalid: "replace it with one that is valid now",
	lb.ProblemDescriptorsLow:     "raise the limit of open files, as by LimitNOFILE",
	lb.ProblemRejected:           "mend what the message names",
	lb.ProblemReloadFailed:       "mend what the message names",
}

func cureFor(p lb.Problem) string {
	if p.Kind == lb.ProblemServiceUnserved {
		return "lbctl why " + p.Subject
	}
	return cmp.Or(accessCure(p.Message), cures[p.Kind], "see "+string(p.Kind)+" in docs/operations.md")
}

// accessCure knows the errors of a process that may not have a file, socket or port.
func accessCure(message string) string {
	message = strings.ToLower(message)
	switch {
	case strings.Contains(message, "address already in use"):
		return `stop what has that port, which "ss -ltnp" names, or bind another`
	case !strings.Contains(message, "permission denied"):
		return ""
	case strings.Contains(message, "docker"):
		return "add the user " + userName() + " to the group docker, and restart lbctl"
	case strings.Contains(message, "bind"):
		return "give lbctl CAP_NET_BIND_SERVICE, or bind a port above 1023"
	default:
		return "let the user " + userName() + " use that path, and enter each folder above it"
	}
}
