package main

import (
	"bytes"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

func (b *bench) throughput() {
	const endpoints = 10_000
	all := []contender{b.startLbctl(endpoints), b.startFloor(endpoints)}
	if b.traefik != "" {
		all = append(all, b.startTraefik(endpoints))
	}
	for _, c := range all {
		defer c.stop()
		c.awaitService(0)
	}
	time.Sleep(2 * time.Second)
	rates := make([][]float64, len(all))
	var ratios []float64
	for round := range 11 {
		for i, c := range all {
			if i <= floor || round < 3 {
				rates[i] = append(rates[i], b.rate(c.address, endpoints/perService))
			}
		}
		ratios = append(ratios, rates[lbctl][round]/rates[floor][round])
	}
	header("1,000 services", "Requests a second")
	for i, name := range []string{"lbctl's config", "A minimal map config", "Traefik"}[:len(all)] {
		fmt.Printf("| %s | %.0f |\n", name, median(rates[i]))
	}
	b.target("Requests a second, to a minimal map config", median(ratios), "at least 0.9x", "x", median(ratios) >= 0.9)
}

// rate keeps 32 connections busy for a second, each asking for a service of its own.
func (b *bench) rate(address string, services int) float64 {
	const clients, span = 32, time.Second
	var answered atomic.Int64
	var group errgroup.Group
	end := time.Now().Add(span)
	for i := range clients {
		group.Go(func() error {
			conn, err := new(net.Dialer).DialContext(b.ctx, "tcp", address)
			if err != nil {
				return err
			}
			defer func() { _ = conn.Close() }()
			_ = conn.SetDeadline(end.Add(10 * time.Second))
			request := []byte("GET / HTTP/1.1\r\nHost: " + host(i*services/clients) + "\r\n\r\n")
			buffer := make([]byte, 4096)
			for time.Now().Before(end) {
				if _, err := conn.Write(request); err != nil {
					return err
				}
				// The body is a port, so the answer is whole five bytes after its blank line.
				for n := 0; n < 9 || !bytes.Equal(buffer[n-9:n-5], []byte("\r\n\r\n")); {
					more, err := conn.Read(buffer[n:])
					n += more
					if err != nil || n > 12 && !bytes.HasPrefix(buffer, []byte("HTTP/1.1 200")) {
						return fmt.Errorf("%s answered %q: %v", address, buffer[:n], err) //nolint:errorlint // err may be nil
					}
				}
				answered.Add(1)
			}
			return nil
		})
	}
	check(group.Wait())
	return float64(answered.Load()) / span.Seconds()
}
