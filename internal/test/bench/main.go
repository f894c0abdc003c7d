// Command bench measures lbctl beside three baselines, on loopback, and prints
// Markdown tables. docs/performance.md describes the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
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

	all := []struct {
		name    string
		measure func()
	}{
		{"changes", b.changes},
		{"reloads", b.reloads},
		{"throughput", b.throughput},
		{"footprint", b.footprint},
		{"fleet", b.members},
	}
	for _, part := range all {
		if len(parts) == 0 || slices.Contains(parts, part.name) {
			part.measure()
		}
	}
	header("Target", "Measured", "Limit", "Met")
	for _, row := range b.targets {
		fmt.Println(row)
	}
	return nil
}

// atMost notes a figure beside its target.
func (b *bench) atMost(what string, value, limit float64, unit string) {
	b.target(what, value, fmt.Sprintf("at most %g%s", limit, unit), unit, value <= limit)
}

func (b *bench) target(what string, value float64, limit, unit string, met bool) {
	verdict := "**no**"
	if met {
		verdict = "yes"
	}
	b.targets = append(b.targets, fmt.Sprintf("| %s | %.2f%s | %s | %s |", what, value, unit, limit, verdict))
}

// header begins a Markdown table.
func header(columns ...string) {
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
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
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	default:
		return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
	}
}
