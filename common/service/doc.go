// Package service holds what the duestream binaries share, in a small package for each job.
//
// It is not API, and any release may change it. It can be imported only because the binaries cannot
// reach common/internal. Programs should use packages mq and mqtest.
package service
