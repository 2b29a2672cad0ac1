# shellcheck shell=bash
# Sourced by scripts/test: runs steps, alone or side by side, and says how long each took.

logs=$(mktemp -d)
declare -A running=()

end_steps() {
    local job
    for job in "${running[@]}"; do
        # It may have ended by itself.
        kill -- "-$job" 2> /dev/null || :
    done
    rm -r "$logs"
}
trap end_steps EXIT

# `step NAME COMMAND...`
step() {
    local TIMEFORMAT="== $1 took %0R s"
    echo "== $1"
    time "${@:2}"
}

# `begin NAME COMMAND...` runs a step in the background, and keeps its output for `finish`.
begin() {
    : > "$logs/$1"
    # In a process group of its own, so that all of it can be ended.
    set -m
    step "$@" < /dev/null &> "$logs/$1" &
    running[$1]=$!
    set +m
}

# `finish NAME...` waits for them all, and fails if any has.
finish() {
    local name failed=()
    for name; do
        tail --lines +1 --follow --sleep-interval 0.2 --pid "${running[$name]}" "$logs/$name"
        wait "${running[$name]}" || failed+=("$name")
        unset "running[$name]"
    done
    ((${#failed[@]} == 0)) || die "$(printf 'Failed: %s\n' "${failed[@]}")"
}
