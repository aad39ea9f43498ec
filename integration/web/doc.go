// Package web tests what the programs serve over HTTP: the intake, and the dashboard in a browser.
package web
