//go:build !darwin

package client

const runDir = "/run"
