package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"path/filepath"
	"strings"
	"time"
)

// startTraefik uses the REST provider with no throttle. It gets a default
// certificate, or it would generate one at every change.
func (b *bench) startTraefik(w workload) contender {
	if b.traefik == "" {
		return contender{}
	}
	p := b.newProcess()
	f := newFleet(w.endpoints)
	var certificates []string
	if w.secure {
		certificates = must(filepath.Glob(filepath.Join(b.certificates(certificateCount), "*.pem")))
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		NotAfter:     time.Now().Add(time.Hour),
		DNSNames:     []string{"bench.test"},
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	p.write("cert.pem", encodePEM("CERTIFICATE", der))
	p.write("key.pem", encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))))
	b.launch(p, b.traefik,
		"--global.checknewversion=false", "--global.sendanonymoususage=false", "--log.level=ERROR",
		"--entrypoints.web.address="+p.address, "--entrypoints.web.transport.lifecycle.gracetimeout=1ms",
		"--entrypoints.secure.address="+p.secureAddress, "--entrypoints.secure.transport.lifecycle.gracetimeout=1ms",
		"--entrypoints.traefik.address="+p.apiAddress,
		"--providers.rest.insecure=true", "--providers.providersthrottleduration=0s",
	)

	put := func() error {
		body := strings.NewReader(`{"http":` + f.traefikHTTP(w.secure) + `,"tls":` + traefikTLS(p, certificates) + "}")
		request := must(http.NewRequestWithContext(b.ctx, http.MethodPut, "http://"+p.apiAddress+"/api/providers/rest", body))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		_, _ = io.Copy(io.Discard, response.Body)
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("traefik answered %s", response.Status)
		}
		return nil
	}
	for tries := 0; put() != nil && tries < 300; tries++ {
		time.Sleep(100 * time.Millisecond)
	}
	return contender{name: "Traefik", process: p, send: func(changes ...change) {
		f.apply(changes)
		check(put())
	}}
}

// traefikHTTP returns the routers, services and middlewares, as JSON for Traefik's REST provider.
func (f fleet) traefikHTTP(secure bool) string {
	var routers, services, middlewares []string
	for i, s := range f {
		var urls []string
		for _, e := range s.endpoints {
			urls = append(urls, `{"url":"http://`+e.address()+`"}`)
		}
		services = append(services, fmt.Sprintf(`"s%d":{"loadBalancer":{"servers":[%s]}}`, i, strings.Join(urls, ",")))

		router := fmt.Sprintf(`"rule":%q,"service":"s%d"`, "Host(`"+host(i)+"`)", i)
		if s.version != "" {
			headers := fmt.Sprintf(`{"customResponseHeaders":{%q:%q}}`, versionHeader, s.version)
			middlewares = append(middlewares, fmt.Sprintf(`"m%d":{"headers":%s}`, i, headers))
			router += fmt.Sprintf(`,"middlewares":["m%d"]`, i)
		}
		routers = append(routers, fmt.Sprintf(`"s%d":{"entryPoints":["web"],%s}`, i, router))
		if secure {
			routers = append(routers, fmt.Sprintf(`"secure%d":{"entryPoints":["secure"],"tls":{},%s}`, i, router))
		}
	}
	return fmt.Sprintf(`{"routers":{%s},"services":{%s},"middlewares":{%s}}`,
		strings.Join(routers, ","), strings.Join(services, ","), strings.Join(middlewares, ","))
}

// traefikTLS returns the default certificate, and others whose files hold their keys too.
func traefikTLS(p *process, files []string) string {
	const pair = `{"certFile":%q,"keyFile":%q}`
	var others []string
	for _, file := range files {
		others = append(others, fmt.Sprintf(pair, file, file))
	}
	fallback := fmt.Sprintf(pair, p.path("cert.pem"), p.path("key.pem"))
	const settings = `{"stores":{"default":{"defaultCertificate":%s}},"certificates":[%s]}`
	return fmt.Sprintf(settings, fallback, strings.Join(others, ","))
}
