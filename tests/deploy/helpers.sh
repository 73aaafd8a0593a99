# What checks are written with. A check is a function check_NAME, which ends at
# its first failing command.

fail() {
	echo "$*" >&2
	exit 1
}

# has TEXT PATTERN...
has() {
	local text=$1 pattern
	for pattern in "${@:2}"; do
		grep -Eq -- "$pattern" <<<"$text" || fail "no /$pattern/ in: $text"
	done
}

# prints PATTERN COMMAND... wants the command to succeed.
prints() {
	local output
	output=$("${@:2}" 2>&1) || fail "status $? from ${*:2}: $output"
	has "$output" "$1"
}

# refuses PATTERN COMMAND... wants it to fail.
refuses() {
	local output
	if output=$("${@:2}" 2>&1); then fail "success from ${*:2}: $output"; fi
	has "$output" "$1"
}

eventually() {
	local deadline=$((SECONDS + ${PATIENCE:-300}))
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*"
		sleep 1
	done
}

not() { ! "$@"; }

# run_checks [NAME]... runs those checks, or the ones in $all, and after_failure after each that fails.
run_checks() {
	(($#)) || set -- "${all[@]}"
	local name started status failed=()
	for name; do
		declare -F "check_$name" >/dev/null || fail "there is no check $name; there are: ${all[*]}"
	done
	for name; do
		echo "== $name"
		started=$SECONDS
		(
			set -eE -o pipefail
			trap 'echo "line $LINENO: $BASH_COMMAND" >&2' ERR
			"check_$name"
		)
		status=$?
		if ((status)); then
			failed+=("$name")
			after_failure
		fi
		echo "== $name: status $status after $((SECONDS - started)) s"
	done
	((${#failed[@]} == 0)) || fail "failed: ${failed[*]}"
	echo "passed: $*"
}

after_failure() { :; }
