package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// commands times the commands that are about one service, on a state and on one ten times as large.
func (b *bench) commands() {
	small := b.start(workload{endpoints: 10_000}, b.startLbctl)[0]
	defer small.stop()
	large := b.start(workload{endpoints: 100_000}, b.startLbctl)[0]
	defer large.stop()

	header("Time until it returns", "At 10,000 endpoints", "At 100,000")
	for _, command := range []struct {
		title string
		line  func(round int) string
	}{
		{"`status S`", func(int) string { return "status s1" }},
		{"`why S`", func(int) string { return "why s1" }},
		{"`wait`", func(int) string { return "wait s1 --serving 10" }},
		{"`deploy`, with no trial", func(round int) string {
			return fmt.Sprintf("deploy s2 v%d=%s --steps 100", round, endpoint{port: addedPort + round%2}.address())
		}},
		{"`shift`", func(round int) string { return fmt.Sprintf("shift s3 s4=%d", round+1) }},
		{"`maintenance`", func(round int) string { return "maintenance s5 " + []string{"on", "off"}[round%2] }},
	} {
		on := func(c contender) func(int) time.Duration {
			return func(round int) time.Duration { return b.command(c.process, command.line(round)) }
		}
		times := inTurn(11, on(small), on(large))
		printRow(command.title, ms(times[0]), ms(times[1]))
		b.atMost(command.title+" at 100000, to 10000", ratio(times[1], times[0]), 1.5, "x")
	}
	b.readsOfAll(large.process)
}

// readsOfAll times the reads that are about the whole state, and notes how far they raise the daemon's memory.
func (b *bench) readsOfAll(p *process) {
	config := string(must(os.ReadFile(p.path("lbctl.yaml"))))
	p.write("edited.yaml", strings.Replace(config, host(7), "edited.test", 1))
	c := b.callerOf(p)
	header("At 100,000 endpoints", "Time", "Memory before", "At its peak")
	for _, o := range []operation{
		c.request("A poll of the dashboard", "GET /dashboard/overview"),
		c.request("`/metrics`", "GET /metrics"),
		c.commands("`diff` of a config with one edit", "diff -f FOLDER/edited.yaml"),
	} {
		time.Sleep(8 * time.Second) // for the daemon to give memory back
		before := p.pids().memory("VmRSS")
		check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p.Process.Pid), []byte("5"), 0o600)) // which resets the peak
		took := inTurn(7, timed(o))[0]
		peak := p.pids().memory("VmHWM")
		printRow(o.title, ms(took), fmt.Sprintf("%.0f MiB", before), fmt.Sprintf("%.0f MiB", peak))
		b.atMost(o.title+": memory at its peak, to before", peak/before, 1.25, "x")
	}
}

// command runs one of lbctl's after a rest, and returns the time that it took.
func (b *bench) command(p *process, line string) time.Duration {
	time.Sleep(serviceRest)
	began := time.Now()
	b.runCommand(p, line)
	return time.Since(began)
}

func (b *bench) runCommand(p *process, line string) {
	args := strings.Fields(line)
	if args[0] != "render" && args[0] != "check" { // which need no daemon
		args = append(args, "--socket", p.socket())
	}
	cmd := exec.CommandContext(b.ctx, b.lbctl, args...)
	if out, err := cmd.CombinedOutput(); err != nil {
		check(fmt.Errorf("lbctl %s: %w: %.2000s", line, err, out))
	}
}
