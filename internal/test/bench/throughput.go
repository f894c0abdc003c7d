package main

import (
	"fmt"
	"time"
)

// throughput measures routes that have no rules, while lbctl has other services that do.
func (b *bench) throughput() {
	w := workload{endpoints: 10_000, ruled: 100}
	all := b.start(w, b.startLbctl, b.startFloor, b.startTraefik)
	defer stopAll(all)

	header("Requests a second, with 1,000 services", "lbctl", "A minimal map config", "Traefik")
	b.compareRates("HTTP", all, 5, load{host: host, hosts: w.services()})
	b.compareRates("HTTP, with an allow-list and two headers", all[:floor], 5, load{host: ruledHost, hosts: w.ruled})
}

func (b *bench) https() {
	w := workload{endpoints: 10_000, secure: true}
	all := b.start(w, b.startLbctl, b.startFloor, b.startTraefik)
	defer stopAll(all)

	header("Requests a second, with 1,000 certificates", "lbctl", "A minimal map config", "Traefik")
	secure := load{host: host, hosts: certificateCount, secure: true}
	b.compareRates("HTTPS", all, 5, secure)
	secure.once = true
	b.compareRates("HTTPS, with a handshake for each", all, 3, secure)
}

// compareRates prints a row of median rates.
func (b *bench) compareRates(title string, all []contender, rounds int, l load) {
	rates := make([][]float64, len(all))
	for range rounds {
		for i, c := range all {
			rates[i] = append(rates[i], l.rate(b.ctx, c.process, time.Second))
		}
	}
	cells := []string{"-", "-", "-"}
	for i := range all {
		cells[i] = fmt.Sprintf("%.0f", median(rates[i]))
	}
	printRow(title, cells...)
}
