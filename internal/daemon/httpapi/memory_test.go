package httpapi

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

// statedMemory is the figure in docs/configuration.md, in MiB.
const statedMemory = 2560

var (
	atOnce   = flag.Int("memory", 0, "measure the peak memory of the worst documents, with so many requests at once")
	bodyFile = flag.String("body", "", "the document that a child of that test sends")
)

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// worstShapes are each just within the limits that are checked before parsing.
func worstShapes() map[string]func() string {
	repeat := strings.Repeat
	const route = "services: [{name: a, routes: ["
	const endpoint = `{"id": "e%d", "address": "[fd00::1]:80", "node": "n", "weight": 5, "run": "r", "backup": true}`
	endpoints := strings.TrimSuffix(numbered(endpoint+",", 10), ",")
	service := `{"name": "s%d", "routes": [{"host": "s%[1]d.example.com"}], "health": {"path": "/up"}, "endpoints": [` + endpoints + "]}"
	const listener = `"listeners": [{"name": "web", "bind": "127.0.0.1:80"}]`
	return map[string]func() string{
		"real-yaml": func() string { return listener + "\nservices:\n" + numbered("- "+service+"\n", 20_000) },
		"real-json": func() string {
			return "{" + listener + `, "services": [` + numbered(service+",", 19_999) + `{"name": "z"}]}`
		},
		"pairs":      func() string { return "services: [" + repeat("a: b,", 1_666_000) + "]" },
		"long-pairs": func() string { return "services: [" + repeat("aaaaaaaaaaaaaaaaa: bbbbbbbbbbbbbbbbb,", 1_666_000) + "]" },
		"commas":     func() string { return "services: [" + repeat(",", 2_499_000) + "]" },
		"words":      func() string { return "services: {" + repeat("a,", 2_499_000) + "}" },
		"dashes":     func() string { return "services:\n" + repeat("- 1234567.9a\n", 4_999_000) },
		"tags":       func() string { return "services:\n" + repeat("- !abcdefg a\n", 4_999_000) },
		"keys":       func() string { return numbered("? x-%020d\n", 2_499_000) },
		"comments":   func() string { return "services:\n" + repeat("- a #bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb\n", 1_666_000) },
		"anchors":    func() string { return "services:\n" + numbered("- &%030d a\n", 1_666_000) },
		"nesting":    func() string { return "services:\n" + repeat(repeat("- ", 9000)+"a\n", 555) },
		"documents":  func() string { return numbered("---\nx-%d: 1\nservices: [a]\n", 714_000) },
		"merges": func() string {
			return "services: [" + repeat("{<<: ", 30) + "{" + numbered("h%d,", 2_490_000) + "}" + repeat("}", 30) + "]"
		},
		"headers": func() string {
			return "x-:\n" + repeat("-\n", 2_000_000) + route + repeat("{request_headers: {"+numbered("h%030d,", 249_000)+"}},", 6) + "]}]"
		},
		"aliases": func() string {
			return "x-: &a {request_headers: {a: b}, response_headers: {a: b}, path: x}\n" + route + repeat("*a,", 270_000) + "]}]"
		},
		"faults": func() string {
			return "x-:\n" + repeat("- 1234567.9a\n", 2_000_000) + route + repeat("{request_headers},", 499_000) + "]}]"
		},
		"paths": func() string {
			return "x-:\n" + repeat("-\n", 2_000_000) + "listeners:\n- certificates:\n" + repeat("  - a\n", 2_990_000)
		},
		"json": func() string {
			return `{"services": [` + repeat(`{"aaaaaaaaaaaaaaaaa":"bbbbbbbbbbbbbbbbb"},`, 999_000) + "1]}"
		},
		"snippets": func() string {
			return "x-:\n" + repeat("-\n", 4_990_000) + "services:\n" + repeat("- snippet: "+repeat("a ", 8_380_000)+"\n", 3)
		},
	}
}

// reader is a Daemon that reads a config file and goes no further, so that no state is counted.
type reader struct{}

func (reader) ConfigFile() string                     { return "" }
func (reader) Problems(lb.HAProxyStatus) []lb.Problem { return nil }

func (reader) DroppedLines() uint64 { return 0 }

func (reader) Parse(name string, data []byte) (lb.Config, error) {
	f, err := config.ParseProposal("/etc/lbctl/lbctl.yaml", name, data)
	if err != nil {
		return lb.Config{}, err
	}
	return lb.Config{}, badRequest("it is valid, with %d services", len(f.Services))
}

func TestPeakMemory(t *testing.T) {
	if *atOnce == 0 {
		t.Skip("it takes minutes: give -memory N")
	}
	if *bodyFile != "" {
		sendBody(t)
		return
	}
	for name, shape := range worstShapes() {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "body")
			testbed.Write(t, path, shape())
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestPeakMemory$", fmt.Sprint("-memory=", *atOnce), "-body="+path)
			output, err := child.CombinedOutput()
			require.NoError(t, err, "%.2000s", output)
			kib, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(output))[1])
			require.NoError(t, err)
			answer, _, _ := strings.Cut(string(output), "\n")
			t.Logf("%d MiB: %s", kib>>10, answer)
			assert.Less(t, kib>>10, statedMemory)
			assert.NotContains(t, answer, "punctuation", "the shape must reach the parser")
			assert.NotContains(t, answer, "larger than", "the shape must reach the parser")
			if strings.HasPrefix(name, "real") {
				assert.Contains(t, answer, "it is valid, with 20000 services")
			}
		})
	}
}

// sendBody prints the answers, and then the process's status.
func sendBody(t *testing.T) {
	api := &API{Controller: lbtest.New(t, lb.Config{}).Controller, Daemon: reader{}}
	var requests sync.WaitGroup
	for range *atOnce {
		body, err := os.Open(*bodyFile)
		require.NoError(t, err)
		t.Cleanup(func() { _ = body.Close() })
		requests.Go(func() {
			answer := serve(t.Context(), api, "POST /v1/diff", body)
			fmt.Printf("%.120s\n", strings.TrimSpace(answer.Body.String()))
		})
	}
	requests.Wait()
	fmt.Print(testbed.Read(t, "/proc/self/status"))
}
