// Package release tests what is shipped: the ways to install, and the files for supervisord and systemd.
package release
