package main

import (
	"fmt"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// handwrittenHead does what lbctl does to every request: the same forwarded headers, replay, buffers and timing.
const handwrittenHead = `global
  tune.bufsize 40960
  tune.maxrewrite 16384
  .if version_atleast(3.4)
  tune.bufsize.small 4096
  .endif
peers timing
  disabled
  table answers type string len 255 size 200k store http_req_cnt
defaults
  mode http
  balance roundrobin
  timeout connect 5s
  timeout client 60s
  timeout server 60s
  timeout http-request 30s
  retries 3
  option redispatch 1
  retry-on conn-failure empty-response
  .if version_atleast(3.4)
  option use-small-buffers l7-retries
  .endif
frontend web
  bind %s
  http-request del-header %s -m reg
  http-request set-header X-Forwarded-Proto http
  http-request set-header X-Forwarded-Port %%[dst_port]
  http-request set-header X-Forwarded-For %%[src]
  http-request set-header X-Real-IP %%[src]
  http-request set-header X-Forwarded-Scheme http
  http-request set-header X-Scheme http
  http-request set-header X-Forwarded-Host %%[req.hdr(host)]
  use_backend %%[base,lower,map_beg(%s)]
`

// handwrittenBackend begins each backend.
const handwrittenBackend = `backend %s
  http-request disable-l7-retry unless { method GET HEAD OPTIONS PUT DELETE TRACE }
  http-request set-var(txn.began) date(0,ms)
  http-response set-var-fmt(txn.timed) %%[date(0,ms),sub(txn.began),map_int(%s)]/%%b/%%s
  http-response track-sc1 var(txn.timed) table timing/answers
`

// startHandwritten runs the config that an operator would write for a workload, with native rules.
func (b *bench) startHandwritten(w workload) *process {
	p := b.newProcess()
	var text, routes strings.Builder
	fmt.Fprintf(&text, handwrittenHead, p.address, "'"+rules.Claims+"'", p.path("routes.map"))
	open := func(name, host string) {
		fmt.Fprintf(&routes, "%s/ %s\n", host, name)
		fmt.Fprintf(&text, handwrittenBackend, name, p.path("buckets.map"))
	}
	for i, s := range newFleet(w.endpoints) {
		open(fmt.Sprint("s", i), host(i))
		for _, e := range s.endpoints {
			fmt.Fprintf(&text, "  server %s %s\n", e.id, e.address())
		}
	}
	for i := range w.ruled {
		open(fmt.Sprint("r", i), ruledHost(i))
		fmt.Fprintf(&text, "  http-request deny unless { src 127.0.0.0/8 }\n  http-request set-header X-Team t%d\n", i)
		fmt.Fprintf(&text, "  http-after-response set-header %s v%d\n  server e0 %s\n", versionHeader, i, firstEndpoint)
	}
	p.write("haproxy.cfg", text.String())
	p.write("routes.map", routes.String())
	p.write("buckets.map", string(worker.Buckets()))
	b.launch(p, b.haproxy, "-db", "-f", p.path("haproxy.cfg"))
	p.awaitService(w.services() - 1)
	return p
}
