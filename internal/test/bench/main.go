// Command bench measures lbctl beside three baselines, on loopback, and prints
// Markdown tables. docs/performance.md describes the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A bench is one run.
type bench struct {
	ctx                     context.Context // it bounds every child process of the run
	lbctl, haproxy, traefik string
	dir                     string
	targets                 []string
}

func main() {
	var b bench
	flag.StringVar(&b.lbctl, "lbctl", "bin/lbctl", "the lbctl to measure")
	flag.StringVar(&b.haproxy, "haproxy", "haproxy", "the HAProxy that all but Traefik run on")
	flag.StringVar(&b.traefik, "traefik", "traefik", "Traefik, which is left out if it is absent")
	flag.Parse()
	if err := b.run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

// run measures the named parts, or all of them.
func (b *bench) run(parts []string) (err error) {
	measures := map[string]func(){
		"changes":    b.changes,
		"services":   b.services,
		"checks":     b.checks,
		"commands":   b.commands,
		"reloads":    b.reloads,
		"requests":   b.requests,
		"throughput": b.throughput,
		"https":      b.https,
		"footprint":  b.footprint,
		"fleet":      b.members,
		"wide":       b.wide,
	}
	if len(parts) == 0 {
		parts = strings.Fields("changes checks commands reloads requests throughput https footprint fleet wide")
	}
	for _, name := range parts {
		if measures[name] == nil {
			return fmt.Errorf("there is no part %q: there is %s", name, slices.Sorted(maps.Keys(measures)))
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	b.ctx = ctx
	if b.dir, err = os.MkdirTemp("", "bench"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(b.dir) }()
	defer func() {
		if cause := recover(); cause != nil { // see must
			err = fmt.Errorf("%v", cause)
		}
	}()
	if b.traefik, err = exec.LookPath(b.traefik); err != nil {
		fmt.Println("Traefik was not found, and is left out.")
	}
	backends := b.startBackends()
	defer backends.stop()

	for _, name := range parts {
		measures[name]()
	}
	if len(b.targets) > 0 {
		header("Target", "Measured", "Limit", "Met")
	}
	for _, row := range b.targets {
		fmt.Println(row)
	}
	return nil
}

// atMost notes a figure beside its target.
func (b *bench) atMost(what string, value, limit float64, unit string) {
	verdict := "**no**"
	if value <= limit {
		verdict = "yes"
	}
	b.targets = append(b.targets, fmt.Sprintf("| %s | %.2f%s | at most %g%[3]s | %[5]s |", what, value, unit, limit, verdict))
}

// header begins a Markdown table.
func header(columns ...string) {
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func printRow(title string, cells ...string) {
	fmt.Printf("| %s | %s |\n", title, strings.Join(cells, " | "))
}

// row prints up to four times, in four columns.
func row(title string, times ...time.Duration) {
	cells := []string{"-", "-", "-", "-"}
	for i, t := range times {
		cells[i] = ms(t)
	}
	printRow(title, cells...)
}

// must ends the run on any error: a figure measured past one would mean nothing.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

func ms(d time.Duration) string {
	switch {
	case d == 0:
		return "-"
	case d < 10*time.Microsecond:
		return "under 0.01 ms"
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	default:
		return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
	}
}
