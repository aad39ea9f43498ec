package cliapp

import (
	"cmp"
	"runtime/debug"
)

// version is set by the linker in a packaged build.
var version string

// Version is that of the package or, in any other build, what Go noted of the module.
func Version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return cmp.Or(version, "(devel)")
	}
	return cmp.Or(version, info.Main.Version, "(devel)")
}
