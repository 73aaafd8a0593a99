#!/bin/bash
# The real clients, and the database server, that the gateway is tested with.
set -euo pipefail
apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends \
	ca-certificates chromium curl git openssh-client postgresql-client wget
if ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
	# The tests make a cluster of their own, so none is made or started here.
	mkdir -p /etc/postgresql-common/createcluster.d
	echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.d/tenon-ci.conf
	apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends postgresql
fi
