package main

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/lbctl/lbctl/internal/daemon/admin"
	"github.com/lbctl/lbctl/internal/haproxy"
)

// reloads compares the CPU time of a forced reload with that of a bare one of the same files, with 1,000 certificates.
func (b *bench) reloads() {
	p := b.newProcess()
	p.writeCertificates(1000)
	services := strings.ReplaceAll(newFleet(100).yaml(0), "health: {type: none}", "health: {type: tcp}")
	p.write("lbctl.yaml", fmt.Sprintf("haproxy: {binary: %q, keep_running: true}\nlisteners:\n  - {name: web, bind: %q}\n"+
		"  - {name: secure, bind: '127.77.0.2:%d', protocol: https, certificates: [certs]}\n%s",
		b.haproxy, p.address, lastPort+1, services))
	master := haproxy.Client{Host: haproxy.NewProcess(haproxy.Files{Dir: p.path(".lbctl")})}
	defer func() { check(master.Stop(true)) }()

	var forced, bare []time.Duration
	var ratios []float64
	for range 7 {
		forced = append(forced, b.forcedReload(p, master))
		before := b.haproxyCPU(master)
		check(syscall.Kill(must(master.Processes(b.ctx)).Master, syscall.SIGUSR2))
		time.Sleep(forced[len(forced)-1] + 2*time.Second) // asking whether it is over would add to its cost
		bare = append(bare, b.haproxyCPU(master)-before)
		ratios = append(ratios, ratio(forced[len(forced)-1], bare[len(bare)-1]))
	}
	header("CPU time, with 1,000 certificates", "Forced by lbctl", "Bare")
	fmt.Printf("| One reload | %s | %s |\n", ms(median(forced)), ms(median(bare)))
	b.atMost("A forced reload's CPU time, to a bare one's", median(ratios), 1.2, "x")
}

// forcedReload runs lbctl for one re-add.
// It returns the CPU time that it and HAProxy spent from then until a second after the reload.
func (b *bench) forcedReload(p *process, master haproxy.Client) time.Duration {
	b.launch(p, b.lbctl, "run", "-c", p.path("lbctl.yaml"))
	defer p.stop()
	client := p.client()
	defer client.Close()
	await := func(reloads int) {
		for {
			status, err := client.Status(b.ctx)
			if err == nil && status.Ready && status.HAProxy.Reloads >= reloads {
				return
			}
			check(b.ctx.Err())
			time.Sleep(time.Second)
		}
	}
	await(0)
	time.Sleep(3 * time.Second) // let it finish the background work of its start

	before := p.cpu() + b.haproxyCPU(master)
	stop := admin.Event{Type: "stop", Service: "s0", ID: "e0"}
	start := admin.Event{Type: "start", Service: "s0", ID: "e0"}
	must(client.Send(b.ctx, stop, start))
	time.Sleep(time.Second)
	await(1)
	time.Sleep(time.Second)
	return p.cpu() + b.haproxyCPU(master) - before
}

// haproxyCPU counts the master and all its workers, past and present.
func (b *bench) haproxyCPU(master haproxy.Client) time.Duration {
	processes := must(master.Processes(b.ctx))
	total := cpuOf(processes.Master)
	for _, pid := range processes.Workers {
		total += cpuOf(pid)
	}
	return total
}

// cpuOf returns the CPU time of a process, and of its children that have exited.
func cpuOf(pid int) time.Duration {
	stat := must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))
	_, rest, _ := strings.Cut(string(stat), ") ")
	ticks := 0
	for _, field := range strings.Fields(rest)[11:15] {
		ticks += must(strconv.Atoi(field))
	}
	return time.Duration(ticks) * 10 * time.Millisecond
}

// writeCertificates gives them one RSA key, since making a thousand would take minutes.
func (p *process) writeCertificates(n int) {
	check(os.Mkdir(p.path("certs"), 0o700))
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	private := encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
	for i := range n {
		template := &x509.Certificate{
			SerialNumber: big.NewInt(int64(i + 1)),
			NotAfter:     time.Now().Add(time.Hour),
			DNSNames:     []string{host(i)},
		}
		der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
		p.write(fmt.Sprintf("certs/%d.pem", i), encodePEM("CERTIFICATE", der)+private)
	}
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
