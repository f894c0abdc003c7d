package cli

import (
	"io"
	"os"

	"golang.org/x/term"

	"github.com/lbctl/lbctl/lb"
)

// Colours. All are of one length, so a table's column stays straight if each of its cells has one.
const (
	red    = "31"
	green  = "32"
	yellow = "33"
	blue   = "34"
	plain  = "39"
	bold   = "01"
)

// A painter colours text, if it is true.
type painter bool

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func painterFor(out io.Writer) painter {
	return painter(isTerminal(out) && os.Getenv("NO_COLOR") == "")
}

func (p painter) paint(colour, text string) string {
	if !p {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (p painter) verdict(good bool, text string) string {
	if good {
		return p.paint(green, text)
	}
	return p.paint(red, text)
}

func (p painter) state(s lb.State) string {
	switch s {
	case lb.Serving, lb.Down:
		return p.verdict(s == lb.Serving, string(s))
	case lb.Starting, lb.Standby:
		return p.paint(blue, string(s))
	default:
		return p.paint(yellow, string(s))
	}
}
