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

// Sockets has the paths of the private frontends: the one that asks a [Verifier], and the one where requests wait again.
type Sockets struct{ Verifier, Waiting string }

// Script returns the Lua that the lines call, for a state folder.
// It works whether each thread loads its own copy, or all share one.
func Script(dir string, sockets Sockets, room Room) string {
	text := fmt.Sprintf("local verifier_socket, verifier_timeout = %q, %d\n", sockets.Verifier, VerifierTimeout.Milliseconds())
	text += fmt.Sprintf("local service_header, address_header, url_backend = %q, %q, %q\n",
		ServiceHeader, AddressHeader, URLBackend)
	text += fmt.Sprintf("local most_headers, most_header_bytes = %d, %d\n", room.Headers, room.Bytes)
	text += fmt.Sprintf("local credential_words = {'%s'}\n", strings.Join(credentialWords, "', '"))
	text += fmt.Sprintf("local census_variable, waiting_socket, ask_path = %q, %q, %q\n",
		CensusVariable, sockets.Waiting, askPath)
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
