#!/bin/bash
# Installs the real agents that the integration tests drive against a scripted
# model server.
set -euo pipefail

packages=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3)
prefix=/opt/tenon-ci/agents

apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends ripgrep tmux
if [[ $(cat "$prefix/installed" 2>/dev/null) != "${packages[*]}" ]]; then
	npm install --global --prefix "$prefix" --no-audit --no-fund "${packages[@]}"
	echo "${packages[*]}" >"$prefix/installed"
fi
mkdir -p /opt/tenon-ci/bin
ln -sf "$prefix/bin/claude" "$prefix/bin/codex" /opt/tenon-ci/bin/
