package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

// startEtcd runs three servers. Without the program, it says so and returns no URLs.
func (b *bench) startEtcd() (urls []string, stop func()) {
	if _, err := exec.LookPath("etcd"); err != nil {
		fmt.Println("etcd was not found, so the fleet is left out.")
		return nil, nil
	}
	ips := []string{"127.77.1.1", "127.77.1.2", "127.77.1.3"}
	var servers []*process
	for _, ip := range ips {
		p := b.newProcess()
		command := testbed.EtcdCommand(p.path("etcd"), ip, ips...)
		b.launch(p, command[0], command[1:]...)
		servers = append(servers, p)
		urls = append(urls, "http://"+ip+":2379")
	}
	return urls, func() {
		for _, p := range servers {
			_ = p.Process.Kill() // at SIGTERM, a leader would wait to hand over
			_ = p.Wait()
		}
	}
}

func (b *bench) startMember(fleet string, number int, etcd []string) *process {
	p := b.newProcess()
	p.write("lbctl.yaml", fmt.Sprintf("haproxy: {binary: %q}\nlisteners: [{name: web, bind: %q}]\n"+
		"fleet: {name: %s, member: m%d, etcd: [%q, %q, %q]}\n",
		b.haproxy, p.address, fleet, number, etcd[0], etcd[1], etcd[2]))
	b.launch(p, b.lbctl, "run", "-c", p.path("lbctl.yaml"))
	return p
}

// members measures fleets of several sizes on one etcd.
func (b *bench) members() {
	urls, stop := b.startEtcd()
	if urls == nil {
		return
	}
	defer stop()
	header("Members", "Shared endpoints", "Traffic on every member", "The call returns", "Bare write and watch", "Checkpoint")
	for _, size := range [][2]int{{1, 100}, {3, 100}, {5, 100}, {3, 10_000}} {
		b.fleetOf(size[0], size[1], urls)
	}
}

func (b *bench) fleetOf(count, endpoints int, urls []string) {
	name := fmt.Sprintf("m%de%d", count, endpoints)
	var members []*process
	var watchers []clientv3.WatchChan
	var etcd *clientv3.Client
	for i := range count {
		p := b.startMember(name, i, urls)
		defer p.stop()
		etcd = must(clientv3.New(clientv3.Config{Endpoints: urls, Logger: zap.NewNop()}))
		defer func(c *clientv3.Client) { _ = c.Close() }(etcd)
		members = append(members, p)
		watchers = append(watchers, etcd.Watch(b.ctx, "bare/"+name, clientv3.WithCreatedNotify()))
		<-watchers[i]
	}
	client := members[0].client()
	b.awaitMembers(client, count)

	// A new endpoint outweighs the rest, or most of the time would go on asking until its turn came.
	services := strings.ReplaceAll(newFleet(endpoints).yaml(0, false), "{id:", "{weight: 1, id:")
	must(client.Put(b.ctx, "bench", "", "", []byte(services)))
	conns := make([]*traffic.Conn, count)
	for i, p := range members {
		conns[i] = &traffic.Conn{Address: p.address}
		defer conns[i].Close()
		check(conns[i].Connect())
	}
	time.Sleep(2 * time.Second)

	var shown, returned, bare []time.Duration
	for round := range 201 {
		add := change{service: round * 7 % (endpoints / perService), endpoint: newEndpoint(addedPort)}
		var call errgroup.Group
		event := events([]change{add})[0]
		event.Weight = new(256)
		began := time.Now()
		call.Go(func() error {
			_, err := client.Send(b.ctx, event)
			returned = append(returned, time.Since(began))
			return err
		})
		for i, p := range slices.Backward(members) {
			p.await(conns[i], add.service, func(a answer) bool { return a.port == add.port })
		}
		shown = append(shown, time.Since(began))
		check(call.Wait())
		add.remove = true
		must(client.Send(b.ctx, events([]change{add})...))
		time.Sleep(5 * time.Millisecond)

		bare = append(bare, b.bareWrite(etcd, watchers, "bare/"+name, add.id))
		time.Sleep(5 * time.Millisecond)
	}

	checkpoint := must(etcd.Get(b.ctx, "/lbctl/"+name+"/checkpoint")).Kvs[0].Value
	fmt.Printf("| %d | %d | %s | %s | %s | %d KiB |\n",
		count, endpoints, ms(median(shown)), ms(median(returned)), ms(median(bare)), len(checkpoint)>>10)
	if count == 3 {
		title := fmt.Sprintf("Traffic on 3 members at %d, to a bare etcd write and watch", endpoints)
		b.atMost(title, ratio(median(shown), median(bare)), 3, "x")
	}
}

func (b *bench) awaitMembers(client *httpapi.Client, count int) {
	for joined := 0; joined < count; time.Sleep(100 * time.Millisecond) {
		if status, err := client.Status(b.ctx); err == nil {
			joined = len(status.Fleet.Members)
		}
		check(b.ctx.Err())
	}
}

// bareWrite returns the time from a write to etcd until every watcher has seen it.
func (b *bench) bareWrite(etcd *clientv3.Client, watchers []clientv3.WatchChan, key, value string) time.Duration {
	var call errgroup.Group
	began := time.Now()
	call.Go(func() error {
		_, err := etcd.Put(b.ctx, key, value)
		return err
	})
	for _, watcher := range watchers {
		<-watcher
	}
	took := time.Since(began)
	check(call.Wait())
	return took
}
