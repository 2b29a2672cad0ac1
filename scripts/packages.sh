# shellcheck shell=bash
# Sourced by the other scripts: installs the Debian or Ubuntu packages that a machine lacks.

# The mount tests run with this PATH, so a program in a version manager's folder doesn't count.
system_path=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin

die() {
    echo "$*" >&2
    exit 1
}

install_packages() {
    local as_root=()
    command -v apt-get > /dev/null || die "Install these with your package manager, then run this again: $*"
    if ((EUID != 0)); then
        command -v sudo > /dev/null || die "Run this as root, then try again: apt-get install $*"
        as_root=(sudo)
    fi
    echo "Installing missing system packages${as_root[*]:+ with sudo}: $*"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

# Each argument is PROGRAM:PACKAGE, or one word where the two have the same name.
need_programs() {
    local wanted missing=()
    for wanted; do
        PATH=$system_path type -P "${wanted%%:*}" > /dev/null || missing+=("${wanted#*:}")
    done
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

need_compilers() {
    command -v cargo > /dev/null || die "cargo isn't on the PATH. Install Rust: https://rustup.rs"
    need_programs cc:build-essential
}

# What it takes to build ortak and mount with it, and any further programs.
need_build_tools_and() {
    need_compilers
    need_programs fusermount3:fuse3 "$@"
}
