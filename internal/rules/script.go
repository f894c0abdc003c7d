package rules

import (
	"embed"
	"fmt"
	"path"
	"strings"
)

//go:embed lua
var scripts embed.FS

// Room is what HAProxy takes in one message: how many headers, and how many bytes of them.
type Room struct{ Headers, Bytes int }

// Script returns the Lua that the lines call, for a state folder and the socket of the frontend for a [Verifier].
// It works whether each thread loads its own copy, or all share one.
func Script(dir, verifierSocket string, room Room) string {
	text := fmt.Sprintf("local verifier_socket, verifier_timeout = %q, %d\n", verifierSocket, VerifierTimeout.Milliseconds())
	text += fmt.Sprintf("local service_header, address_header, url_backend = %q, %q, %q\n",
		ServiceHeader, AddressHeader, URLBackend)
	text += fmt.Sprintf("local most_headers, most_header_bytes = %d, %d\n", room.Headers, room.Bytes)
	text += fmt.Sprintf("local credential_words = {'%s'}\n", strings.Join(credentialWords, "', '"))
	text += fmt.Sprintf("local census_variable = %q\n", CensusVariable)
	for _, name := range []string{UserMap, ValueMap} {
		variable := strings.TrimSuffix(path.Base(name), ".map")
		text += fmt.Sprintf("local %s = Map.new([[%s]], Map._str)\n", variable, path.Join(dir, name))
	}
	for _, name := range []string{"text", "apr1", "login", "question", "verifier", "answer", "body", "stream", "wait"} {
		part, _ := scripts.ReadFile("lua/" + name + ".lua")
		text += "\n" + string(part)
	}
	return text
}
