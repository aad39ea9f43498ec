// Package service holds what the duestream binaries share, in a small package for each job. The
// packages are sorted by subject, and a subject imports only those below it in this list:
//
//   - mail: the settings, the roster and the schedules of mail reminders
//   - server: health, telemetry and HTTP, for the commands that run until they are stopped
//   - cli: flags, the connection to Redis, exit codes and what is printed
//   - input: what people and other programs write, such as config files, tables and durations
//
// It is not API, and any release may change it. It can be imported only because the binaries cannot
// reach common/internal. Programs should use packages mq and mqtest.
package service
