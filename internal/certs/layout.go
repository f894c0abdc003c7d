package certs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// find lists the certificates at a path, in order, each as its file and then its key's, if that is apart.
// It knows the folders that certbot, acme.sh, lego and mkcert write, and a mounted Kubernetes Secret.
func find(path string) ([][]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return [][]string{withKey(path)}, nil
	}
	if chain := filepath.Join(path, "fullchain.pem"); exists(chain) {
		return [][]string{withKey(chain)}, nil
	}
	entries, err := os.ReadDir(path)
	var found [][]string
	for _, entry := range entries {
		if file := certificateAt(filepath.Join(path, entry.Name())); file != "" {
			found = append(found, withKey(file))
		}
	}
	return found, err
}

// certificateAt returns the file to read for an entry of a folder, or "".
func certificateAt(path string) string {
	name := filepath.Base(path)
	extension := strings.ToLower(filepath.Ext(name))
	switch {
	case strings.HasPrefix(name, "."), isAuthority(name), isKey(path), isBareLeaf(path):
		return ""
	case exists(filepath.Join(path, "fullchain.pem")):
		return filepath.Join(path, "fullchain.pem")
	case exists(filepath.Join(path, "fullchain.cer")):
		return filepath.Join(path, "fullchain.cer")
	case slices.Contains([]string{".pem", ".crt", ".cer"}, extension):
		return path
	default:
		return ""
	}
}

// isAuthority reports whether a file has the name that a tool gives to the issuer's certificate.
func isAuthority(name string) bool {
	return slices.Contains([]string{"ca.crt", "ca.cer", "rootCA.pem"}, name) || strings.HasSuffix(name, ".issuer.crt")
}

// isKey reports whether a file is the key of another beside it, as mkcert names them.
func isKey(path string) bool {
	if filepath.Base(path) == "key.pem" {
		return exists(filepath.Join(filepath.Dir(path), "cert.pem"))
	}
	host, ok := strings.CutSuffix(path, "-key.pem")
	return ok && exists(host+".pem")
}

// isBareLeaf reports whether a file is acme.sh's HOST.cer, which is also in fullchain.cer with its chain.
func isBareLeaf(path string) bool {
	dir := filepath.Dir(path)
	isCER := filepath.Ext(path) == ".cer" && filepath.Base(path) != "fullchain.cer"
	return isCER && exists(filepath.Join(dir, "fullchain.cer")) && acmeShKey(dir) == stem(path)+".key"
}

// acmeShKey returns the key of a folder's only pair of HOST.cer and HOST.key, or "".
func acmeShKey(dir string) string {
	entries, _ := os.ReadDir(dir)
	var keys []string
	for _, entry := range entries {
		key := filepath.Join(dir, entry.Name())
		if filepath.Ext(key) == ".key" && exists(stem(key)+".cer") {
			keys = append(keys, key)
		}
	}
	if len(keys) != 1 {
		return ""
	}
	return keys[0]
}

func withKey(path string) []string {
	dir, name := filepath.Split(path)
	keys := []string{stem(path) + ".key", path + ".key", stem(path) + "-key.pem"}
	switch name {
	case "fullchain.pem", "cert.pem":
		keys = append(keys, dir+"privkey.pem", dir+"key.pem")
	case "fullchain.cer":
		keys = append(keys, acmeShKey(filepath.Dir(path)))
	}
	if i := slices.IndexFunc(keys, exists); i >= 0 {
		return []string{path, keys[i]}
	}
	return []string{path}
}

func stem(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
