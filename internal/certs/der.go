package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"slices"
)

// parseCertificate also takes one with a negative serial number. The result's Raw and SerialNumber may not be the original's.
func parseCertificate(der []byte) (*x509.Certificate, error) {
	return x509.ParseCertificate(withPositiveSerial(der))
}

// checkKey reports why a key, in PEM, is not a certificate's.
func checkKey(der, key []byte) error {
	_, err := tls.X509KeyPair(encode(withPositiveSerial(der)), key)
	return err
}

// withPositiveSerial returns a copy that Go will parse. Some private CAs issue negative serial numbers, and OpenSSL loads them.
func withPositiveSerial(der []byte) []byte {
	var start struct {
		Signed struct {
			Version int `asn1:"optional,explicit,default:0,tag:0"`
			Serial  asn1.RawValue
		}
	}
	der = slices.Clone(der)
	_, err := asn1.Unmarshal(der, &start)
	if serial := start.Signed.Serial.Bytes; err == nil && len(serial) > 0 && serial[0] >= 0x80 {
		serial[0] = 1 // it is a part of der
	}
	return der
}

func encode(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
