package haproxy_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

func TestNoKeyIsDeletedUnderACheck(t *testing.T) {
	dir := t.TempDir()
	files := haproxy.Files{Dir: dir, Binary: dir + "/check"}
	testbed.Script(t, files.Binary, `touch "$0.begun"; until [ -e "$0.end" ]; do sleep 0.01; done`)
	key := render.File{Name: worker.CertificateFolder + "/web/old.pem"}
	require.NoError(t, files.Install(render.Files{Support: []render.File{key}}))

	checked := make(chan error)
	go func() { checked <- files.Check(t.Context(), render.Files{}) }()
	testbed.Eventually(t, "the check has begun", func() bool {
		_, err := os.Stat(files.Binary + ".begun")
		return err == nil
	})
	require.NoError(t, files.Install(render.Files{}))
	assert.FileExists(t, filepath.Join(dir, key.Name))

	testbed.Write(t, files.Binary+".end", "")
	require.NoError(t, <-checked)
	require.NoError(t, files.Install(render.Files{}))
	assert.NoFileExists(t, filepath.Join(dir, key.Name))
}
