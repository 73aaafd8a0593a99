// Package enforcer turns a plan into a running sandbox. What follows describes
// Linux; on macOS the commands run under a profile from package seatbelt.
//
// [Prepare] starts the sandbox's init, which is the calling program run again
// in new namespaces. So a program that uses this package must call
// [RunInitIfAsked] before anything else. Init builds the mounts, puts itself
// under Landlock, and then starts each command under seccomp with no
// capability. It stays as pid 1 to carry out the calls that the filter stops.
//
//	launcher                       init
//	   │── setup ─────────────────▶ │ mounts, loopback
//	   │◀───────── ready, mounts ── │
//	   │── watch, fanotify group ─▶ │ (service only)
//	   │── start, streams ────────▶ │ Landlock, seccomp, exec
//	   │◀──────── started, pty ──── │
//	   │◀──────── status ────────── │ once every process is gone
//
// When the launcher's end of that socket closes, init ends, and the kernel
// ends the sandbox with it.
package enforcer
