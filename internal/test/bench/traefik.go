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
	"strings"
	"time"
)

// startTraefik uses the REST provider with no throttle. It gets a default
// certificate, or it would generate one at every change.
func (b *bench) startTraefik(endpoints int) contender {
	p := b.newProcess()
	f := newFleet(endpoints)
	api := fmt.Sprint("127.77.0.2:", lastPort+1)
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
		"--entrypoints.traefik.address="+api,
		"--providers.rest.insecure=true", "--providers.providersthrottleduration=0s",
	)

	put := func() error {
		body := strings.NewReader(f.traefikConfig(p.path("cert.pem"), p.path("key.pem")))
		request := must(http.NewRequestWithContext(b.ctx, http.MethodPut, "http://"+api+"/api/providers/rest", body))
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

// traefikConfig returns the JSON for Traefik's REST provider.
func (f fleet) traefikConfig(certFile, keyFile string) string {
	var routers, services []string
	for i, endpoints := range f {
		var urls []string
		for _, e := range endpoints {
			urls = append(urls, `{"url":"http://`+e.address()+`"}`)
		}
		rule := "Host(`" + host(i) + "`)"
		routers = append(routers, fmt.Sprintf(`"s%d":{"entryPoints":["web"],"rule":%q,"service":"s%[1]d"}`, i, rule))
		services = append(services, fmt.Sprintf(`"s%d":{"loadBalancer":{"servers":[%s]}}`, i, strings.Join(urls, ",")))
	}
	tls := fmt.Sprintf(`{"stores":{"default":{"defaultCertificate":{"certFile":%q,"keyFile":%q}}}}`, certFile, keyFile)
	return fmt.Sprintf(`{"http":{"routers":{%s},"services":{%s}},"tls":%s}`,
		strings.Join(routers, ","), strings.Join(services, ","), tls)
}
