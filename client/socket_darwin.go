package client

const runDir = "/var/run"
