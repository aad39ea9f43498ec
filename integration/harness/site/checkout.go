package site

import (
	"os"
	"path/filepath"
	"sync"
)

// Path returns the absolute path of a file of the checkout, such as "deploy/alerts.yml".
func Path(name string) string { return filepath.Join(checkout(), name) }

// checkout is the nearest folder above the test's that has a go.mod.
var checkout = sync.OnceValue(func() string {
	folder, err := os.Getwd()
	if err != nil {
		panic(err)
	}
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			return folder
		}
	}
	panic("the integration tests must run inside the checkout")
})
