package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/lbctl/lbctl/internal/daemon/httpapi"
)

// A caller makes operations of a daemon's commands and routes.
type caller struct {
	*bench
	*process
	api *http.Client
}

func (b *bench) callerOf(p *process) caller {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", p.socket())
	}
	return caller{bench: b, process: p, api: &http.Client{Transport: &http.Transport{DialContext: dial}}}
}

// expand fills a line in. $A, $B and $C stand for three services, FOLDER for the daemon's,
// and ROUND, ONOFF and ADDRESS for what differs from round to round.
func (c caller) expand(line string, round int) string {
	return strings.NewReplacer(
		"ROUND", fmt.Sprint(round+1), "ONOFF", []string{"on", "off"}[round%2], "FOLDER", c.process.dir,
		"ADDRESS", endpoint{port: addedPort + round%2}.address(), "$A", longName(1), "$B", longName(2), "$C", longName(3),
	).Replace(line)
}

func (c caller) commands(title string, lines ...string) operation {
	return operation{title: title, do: func(round int) {
		for _, line := range lines {
			c.runCommand(c.process, c.expand(line, round))
		}
	}}
}

// request takes "METHOD PATH BODY".
func (c caller) request(title, line string) operation {
	return operation{title: title, do: func(round int) {
		words := strings.SplitN(c.expand(line, round)+" ", " ", 3)
		request := must(http.NewRequestWithContext(c.ctx, words[0], "http://lbctl"+words[1], strings.NewReader(words[2])))
		response, err := c.api.Do(request)
		check(err)
		defer func() { _ = response.Body.Close() }()
		if body := must(io.ReadAll(response.Body)); response.StatusCode != http.StatusOK {
			check(fmt.Errorf("%s: %.500s", title, body))
		}
	}}
}

func addTo(service string) string {
	return fmt.Sprintf(`POST /v1/events [{"type": "add", "service": %q, "id": "pROUND", "address": "ADDRESS"}]`, service)
}

func whole(o operation) operation {
	o.whole = true
	return o
}

// oneService is a document whose one service has the shape of the others, and a new value in each round.
func oneService(service int) string { return "services:\n" + ruledService(service, "vROUND") }

func (b *bench) daemonOfServices(size int) ([]operation, func()) {
	p := b.newProcess()
	config := b.ruledConfig(p, size)
	p.write("edited.yaml", strings.Replace(config, ": v0}", ": v1}", 1))
	p.write("one.yaml", oneService(size+1))
	b.launch(p, b.lbctl, "run", "-c", p.path("lbctl.yaml"))
	p.awaitService(size - 1)

	c := b.callerOf(p)
	return []operation{
		c.commands("`add`", "add $A/nROUND ADDRESS"),
		c.commands("`drain`", "drain $A/nROUND"),
		c.commands("`stop`", "stop $A/nROUND"),
		c.commands("`remove`", "remove $A/nROUND"),
		c.commands("`hold` and `release`", "hold $A/e1", "release $A/e1"),
		c.commands("`hold` and `release` of a node", "hold --node n5", "release --node n5"),
		c.commands("`wait`", "wait $A"),
		c.commands("`deploy`, with no trial", "deploy $B vROUND=ADDRESS --steps 100"),
		c.commands("`shift`", "shift $C $A=ROUND"),
		c.commands("`maintenance`", "maintenance $A ONOFF"),
		c.commands("`apply` of a service that is as it was", "apply -f FOLDER/one.yaml --owner one"),
		c.commands("`status S`", "status $A"),
		c.commands("`why S`", "why $A"),
		c.commands("`events --service S`", "events --service $A"),
		c.request("`POST /v1/events`", addTo("$C")),
		c.request("`POST /v1/drain`", `POST /v1/drain {"type": "drain", "service": "$C", "id": "pROUND"}`),
		changing(c.request("`PUT /v1/owners`, with a changed rule", "PUT /v1/owners/two "+oneService(size+2))),
		c.request("`POST /v1/diff`, for that owner", "POST /v1/diff?owner=two "+oneService(size+2)),
		c.request("`GET /v1/owners`", "GET /v1/owners/two"),
		c.request("`GET /v1/status?service`", "GET /v1/status?service=$A"),
		c.request("`GET /v1/endpoints`", "GET /v1/endpoints?service=$A"),
		c.request("`GET /v1/traffic?service`", "GET /v1/traffic?service=$A"),
		c.request("`GET /v1/why`, for an endpoint", "GET /v1/why?subject=$A/e1"),
		c.request("`GET /v1/why`, for a URL", "GET /v1/why?subject=http://"+p.address+"/admin&header=Host:"+host(1)),
		c.request("`GET /readyz`", "GET /readyz"),
		whole(c.request("`GET /metrics`", "GET /metrics")),
		whole(c.request("A poll of the dashboard", "GET /dashboard/overview")),
		whole(c.request("The same, with a search", "GET /dashboard/overview?find=s7.test")),
		whole(c.commands("`why NODE`", "why n5")),
		whole(c.commands("`status`", "status")),
		whole(c.commands("`routes`", "routes")),
		whole(c.commands("`diff` of a config", "diff -f FOLDER/edited.yaml")),
		whole(c.commands("`backup` and `restore`", "backup FOLDER/backup.json", "restore FOLDER/backup.json")),
		whole(c.commands("`render`", "render -c FOLDER/lbctl.yaml")),
		whole(c.commands("`check`", "check FOLDER/lbctl.yaml")),
		whole(c.commands("`reload`", "reload")),
	}, p.stop
}

func (b *bench) daemonOfOneService(size int) ([]operation, func()) {
	var text strings.Builder
	fmt.Fprintf(&text, "  - name: %s\n    health: {type: none}\n    endpoints:\n", longName(1))
	for i := range size {
		fmt.Fprintf(&text, "      - {id: e%d, address: \"127.78.%d.%d:80\"}\n", i, i/250, 1+i%250)
	}
	p := b.start(workload{endpoints: perService, more: text.String()}, b.startLbctl)[0].process

	c := b.callerOf(p)
	return []operation{
		whole(c.request("`POST /v1/events`", addTo("$A"))),
		whole(c.request("`POST /v1/drain`", `POST /v1/drain {"type": "drain", "service": "$A", "id": "pROUND"}`)),
		whole(c.commands("`status S`", "status $A")),
		whole(c.commands("`why S`", "why $A")),
		whole(c.commands("`why S/ID`", "why $A/e1")),
		c.request("An add to another service", addTo("s0")),
	}, p.stop
}

func (b *bench) fleetOfServices(size int, etcd []string) ([]operation, func()) {
	members := []*process{b.startMember(fmt.Sprint("wide", size), 0, etcd), b.startMember(fmt.Sprint("wide", size), 1, etcd)}
	client := httpapi.NewClient(members[0].socket())
	defer client.Close()
	b.awaitMembers(client, len(members))
	must(client.Put(b.ctx, "all", "", "", []byte(ruledServices(size))))

	c := b.callerOf(members[0])
	operations := []operation{
		c.request("`POST /v1/events`", addTo("$C")),
		c.request("`POST /v1/drain`", `POST /v1/drain {"type": "drain", "service": "$C", "id": "pROUND"}`),
		changing(c.request("`PUT /v1/owners`, with a changed rule", "PUT /v1/owners/two "+oneService(size+2))),
		c.commands("`deploy`, with no trial", "deploy $B vROUND=ADDRESS --steps 100"),
		c.commands("`status S`", "status $A"),
	}
	return operations, func() {
		for _, p := range members {
			p.stop()
		}
	}
}
