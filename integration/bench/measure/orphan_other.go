//go:build !linux

package measure

import "os/exec"

func dieWithParent(*exec.Cmd) {}
