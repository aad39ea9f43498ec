// Package compat tests that what was released still holds, by the baselines in integration/testdata/compat.
package compat
