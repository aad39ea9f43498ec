// Package cli tests the four programs from the command line: their commands, limits, logs and telemetry.
package cli
