// Package integration holds the tests of the built programs, run as their users run them against a real Redis.
// Each folder tests one subject, and harness has what they share.
package integration
