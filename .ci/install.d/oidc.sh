#!/bin/bash
# A certified OpenID provider for the login tests, and the browser that drives
# its pages.
set -euo pipefail

packages=(oidc-provider@8.8.1 puppeteer-core@23.11.1)
prefix=/opt/tenon-ci/oidc

apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends chromium
if [[ $(cat "$prefix/installed" 2>/dev/null) != "${packages[*]}" ]]; then
	mkdir -p "$prefix"
	npm install --prefix "$prefix" --no-audit --no-fund "${packages[@]}"
	echo "${packages[*]}" >"$prefix/installed"
fi
