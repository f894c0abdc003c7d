package main

import (
	"os"
	"regexp"
	"strings"
)

var (
	timingLine = regexp.MustCompile(`(?m)^.*lbctl_(began|timed).*\n`)
	socketPath = regexp.MustCompile(`/\S+/([\w.]+\.sock)`)
)

// counting runs the config that lbctl has written, with and without the lines that time each answer.
func (b *bench) counting() {
	w := workload{endpoints: 2000, ruled: 100}
	model := b.start(w, b.startLbctl)[0].process
	defer model.stop()
	config := string(must(os.ReadFile(model.path(".lbctl/haproxy.cfg"))))
	run := func(config string) sample {
		p := b.newProcess()
		p.write("haproxy.cfg", socketPath.ReplaceAllString(strings.ReplaceAll(config, model.address, p.address), p.path("$1")))
		b.launch(p, b.haproxy, "-db", "-f", p.path("haproxy.cfg"))
		p.awaitService(w.services() - 1)
		return sample{process: p, haproxy: p.pids(), load: load{host: host, hosts: w.services()}}
	}

	var pairs [][2]sample
	for i := range 7 {
		pairs = append(pairs, [2]sample{run(config), run(timingLine.ReplaceAllString(config, ""))})
		defer pairs[i][0].stop()
		defer pairs[i][1].stop()
	}
	b.compareCosts("32 plain routes whose answers are timed, to the same untimed", 1.05, pairs...)
}
