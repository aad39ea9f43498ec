// Package faults tries to break duestream's promises. A [Rig] runs the built binaries under a mixed
// load, a [Fault] strikes them, and a ledger outside Redis judges what became of every message.
//
// A seed fixes the load and the choices of the faults, but not how the processes interleave. Times
// are compared by this machine's wall clock, which is Redis's too.
package faults
