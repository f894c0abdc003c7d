package main

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"time"
)

const certificateCount = 1000

// certificates returns a folder with one for each of the first hosts, and writes it the first time.
// They share an RSA key, since making a thousand would take minutes.
func (b *bench) certificates(count int) string {
	folder := filepath.Join(b.dir, fmt.Sprint("certs", count))
	if _, err := os.Stat(folder); err == nil {
		return folder
	}
	check(os.Mkdir(folder, 0o700))
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	private := encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
	for i := range count {
		template := &x509.Certificate{
			SerialNumber: big.NewInt(int64(i + 1)),
			NotAfter:     time.Now().Add(time.Hour),
			DNSNames:     []string{host(i)},
		}
		der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
		path := filepath.Join(folder, fmt.Sprint(i, ".pem"))
		check(os.WriteFile(path, []byte(encodePEM("CERTIFICATE", der)+private), 0o600))
	}
	return folder
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
