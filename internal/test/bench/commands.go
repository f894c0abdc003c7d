package main

import (
	"fmt"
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
		{"`deploy`", func(round int) string {
			return fmt.Sprintf("deploy s2 v%d=%s", round, endpoint{port: addedPort + round%2}.address())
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
