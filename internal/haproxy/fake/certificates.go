package fake

import (
	"crypto/sha1" //nolint:gosec // HAProxy shows this fingerprint
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
)

// sslCommand takes the words after "ssl". It has no transactions: a certificate is there once it is set.
func (w *process) sslCommand(verb string, args []string, payload string) string {
	name := args[1]
	switch verb + " " + args[0] {
	case "show crt-list":
		return "# " + name + "\n" + strings.Join(w.lists[name], "")
	case "add crt-list":
		w.lists[name] = append(w.lists[name], payload)
		return "Success!"
	case "del crt-list":
		w.lists[name] = slices.DeleteFunc(w.lists[name], func(line string) bool { return strings.Fields(line)[0] == args[2] })
		return "Entry deleted in crtlist"
	case "show cert":
		return "SHA1 FingerPrint: " + fingerprint(w.certificates[name])
	case "set cert":
		w.certificates[name] = payload
		return "Transaction created for certificate " + name + "!"
	case "commit cert":
		return "Success!"
	case "del cert":
		delete(w.certificates, name)
	}
	return ""
}

func fingerprint(text string) string {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			return fmt.Sprintf("%X", sha1.Sum(block.Bytes)) //nolint:gosec // as above
		}
	}
	return ""
}
