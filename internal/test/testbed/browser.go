package testbed

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Browser is a page in a real Chromium. The few commands that it needs of the DevTools protocol go over a pipe.
type Browser struct {
	t       testing.TB
	in, out *os.File
	replies *bufio.Reader
	id      int
	session string
}

// StartBrowser starts a headless Chromium.
func StartBrowser(t testing.TB) *Browser {
	t.Helper()
	NeedIsolated(t, "chromium")
	commands, in, err := os.Pipe()
	require.NoError(t, err)
	out, replies, err := os.Pipe()
	require.NoError(t, err)
	// Making a network namespace takes root, and as root Chromium has no sandbox.
	args := []string{
		"--headless", "--no-sandbox", "--remote-debugging-pipe", "--user-data-dir=" + Dir(t), "--disable-gpu",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--hide-scrollbars", "--log-level=3", "--ignore-certificate-errors", "--lang=en-US",
		"--host-resolver-rules=MAP *.test 127.0.0.1",
	}
	cmd := exec.Command("chromium", args...) //nolint:noctx // Launch ends it
	cmd.ExtraFiles = []*os.File{commands, replies}
	process := Launch(t, cmd)
	_ = commands.Close()
	_ = replies.Close()
	b := &Browser{t: t, in: in, out: out, replies: bufio.NewReader(out)}
	t.Cleanup(func() {
		_ = in.Close()
		process.awaitExit(Patience)
		_ = out.Close()
	})

	var page struct{ TargetID, SessionID string }
	ask(b, &page, "Target.createTarget", `{"url": "about:blank"}`)
	ask(b, &page, "Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, page.TargetID))
	b.session = page.SessionID
	b.Resize(1280, 820)
	return b
}

func ask[T any](b *Browser, result *T, method, parameters string) {
	b.t.Helper()
	b.id++
	message, _ := json.Marshal(struct {
		ID      int             `json:"id"`
		Session string          `json:"sessionId,omitempty"`
		Method  string          `json:"method"`
		Params  json.RawMessage `json:"params"`
	}{b.id, b.session, method, json.RawMessage(parameters)})
	_, err := b.in.Write(append(message, 0))
	require.NoError(b.t, err)
	_ = b.out.SetReadDeadline(time.Now().Add(2 * Patience))
	for {
		data, err := b.replies.ReadBytes(0)
		require.NoError(b.t, err)
		var reply struct {
			ID     int
			Result json.RawMessage
		}
		require.NoError(b.t, json.Unmarshal(data[:len(data)-1], &reply))
		if reply.ID == b.id && bytes.Contains(data, []byte("target navigated or closed")) { // the page has left, with no answer
			return
		}
		if reply.ID == b.id {
			require.NoError(b.t, json.Unmarshal(reply.Result, result), "%s", data)
			return
		}
	}
}

// Resize sets the size of the window.
func (b *Browser) Resize(width, height int) {
	metrics := fmt.Sprintf(`{"width": %d, "height": %d, "deviceScaleFactor": 1, "mobile": false}`, width, height)
	ask(b, new(struct{}), "Emulation.setDeviceMetricsOverride", metrics)
}

// InZone sets the time zone.
func (b *Browser) InZone(name string) {
	ask(b, new(struct{}), "Emulation.setTimezoneOverride", fmt.Sprintf(`{"timezoneId": %q}`, name))
}

// Prefer sets the colour scheme, "light" or "dark".
func (b *Browser) Prefer(scheme string) {
	media := fmt.Sprintf(`{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme)
	ask(b, new(struct{}), "Emulation.setEmulatedMedia", media)
}

// Open goes to a URL.
func (b *Browser) Open(url string) {
	ask(b, new(struct{}), "Page.navigate", fmt.Sprintf(`{"url": %q}`, url))
}

// Eval returns the value of some JavaScript, or what it threw, as text. In it, $ is document.querySelector.
func (b *Browser) Eval(script string) string {
	b.t.Helper()
	const wrapper = "(async ($) => String(await (%s)))((s) => document.querySelector(s)).catch((e) => 'threw ' + e)"
	expression, _ := json.Marshal(fmt.Sprintf(wrapper, script))
	var reply struct{ Result struct{ Value string } }
	ask(b, &reply, "Runtime.evaluate", fmt.Sprintf(`{"expression": %s, "awaitPromise": true}`, expression))
	return reply.Result.Value
}

// Await waits until some JavaScript is true.
func (b *Browser) Await(script string) {
	b.t.Helper()
	defer func() {
		if b.t.Failed() {
			b.t.Logf("the page has:\n%.3000s", b.Eval("document.body.innerText"))
		}
	}()
	Eventually(b.t, script, func() bool { return b.Eval(script) == "true" })
}

// Screenshot writes the window as a PNG file.
func (b *Browser) Screenshot(path string) {
	var reply struct{ Data []byte }
	ask(b, &reply, "Page.captureScreenshot", "{}")
	Write(b.t, path, string(reply.Data))
}
