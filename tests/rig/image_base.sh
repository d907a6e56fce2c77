#!/bin/sh
# Writes DIR/base.tar, this machine's Debian release with Python and pip but, like
# rocm/dev-ubuntu-24.04, no python3-venv; and DIR/wheels, so that the build needs no network.
set -eu
[ $# -eq 2 ] || { echo "usage: $0 DIR PIP" >&2; exit 2; }
mkdir -p "$1/root"
dir=$(realpath "$1")
# shellcheck disable=SC1091
release=$(. /etc/os-release && echo "$VERSION_CODENAME")

# debootstrap mounts and makes device nodes, so it gets a namespace and a file system of its own.
# shellcheck disable=SC2016
[ -e "$dir/base.tar" ] || unshare --mount sh -ec '
    mount -t tmpfs base "$1/root"
    debootstrap --variant=minbase --include=python3,python3-pip "$2" "$1/root" >"$1/log"
    tar -C "$1/root" --exclude="./dev/*" --exclude="./var/cache/apt/*" -cf "$1/base.new" .
    mv "$1/base.new" "$1/base.tar"' sh "$dir" "$release"

python=$(tar -tf "$dir/base.tar" | sed -n 's|^\./usr/bin/python\(3\.[0-9]*\)$|\1|p')
"$2" download --quiet --disable-pip-version-check --dest "$dir/wheels" --only-binary :all: \
    --python-version "$python" --constraint constraints.txt . hatchling
