// Package mail tests mail reminders from end to end, against Dovecot and stand-ins for the other providers.
package mail
