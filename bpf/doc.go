// Package bpf holds Tenon's kernel programs and loads them. It needs root and
// Linux 5.15 or later with BTF, on amd64 or arm64.
//
// The compiled programs are committed, so building needs no clang. After a
// change to a C file, run "make bpf".
package bpf
