// Package process holds the packages that start other programs and make sure that they end. They
// import nothing else of duestream, so that the binaries and the tests of package mq can share them.
//
// It is not API, and any release may change it.
package process
