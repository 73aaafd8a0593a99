// Package systemd holds Tenon's units, and speaks to the service manager:
// inherited sockets, readiness and the watchdog, the journal, and transient
// scopes. Where no manager started the program, nothing is inherited and
// notices go nowhere.
package systemd
