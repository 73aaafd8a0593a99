#!/bin/bash
# The type checker for the console's JavaScript. oidc.sh installs the browser.
set -euo pipefail

package=typescript@5.9.3
prefix=/opt/tenon-ci/console

if [[ $(cat "$prefix/installed" 2>/dev/null) != "$package" ]]; then
	mkdir -p "$prefix" /opt/tenon-ci/bin
	npm install --prefix "$prefix" --no-audit --no-fund "$package"
	echo "$package" >"$prefix/installed"
fi
ln -sf "$prefix/node_modules/.bin/tsc" /opt/tenon-ci/bin/
