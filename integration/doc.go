// Package integration tests the built binaries, as their users run them, against a real Redis.
package integration
