#!/bin/bash
# The toolchains that the tests run as an ordinary user, confined and not.
set -euo pipefail
DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends \
	curl dbus-daemon gcc git libc6-dev make openssh-client python3-venv tmux vim zsh

# A Rust that rustup put in root's home is out of other users' reach.
rust=/opt/tenon-ci/rust
if [ ! -d "$rust" ]; then
	mkdir -p /opt/tenon-ci/bin
	rm -rf "$rust.new"
	mkdir "$rust.new"
	sysroot=$(rustc --print sysroot)
	cp -a "$sysroot/bin" "$sysroot/lib" "$rust.new"
	chmod -R a+rX "$rust.new"
	mv "$rust.new" "$rust"
fi
ln -sf "$rust/bin/cargo" "$rust/bin/rustc" /opt/tenon-ci/bin
