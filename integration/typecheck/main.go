//go:build typecheck

// This program checks that packages would compile for another system, in seconds where compiling
// them takes minutes. Its build tag keeps "go install ./..." from installing it.
package main

import (
	"log"
	"os"

	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: typecheck GOOS PACKAGE...")
	}
	loaded, err := packages.Load(&packages.Config{
		Mode: packages.LoadAllSyntax, // from source, so that nothing is compiled
		Env:  append(os.Environ(), "GOOS="+os.Args[1], "CGO_ENABLED=0"),
	}, os.Args[2:]...)
	if err != nil {
		log.Fatal(err)
	}
	if packages.PrintErrors(loaded) > 0 {
		os.Exit(1)
	}
}
