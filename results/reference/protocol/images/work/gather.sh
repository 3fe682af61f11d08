#!/bin/sh
# Fills a folder with the workloads' inputs: Lua's source, a wheel index and a tree of small files.
set -eu
recipe=$(dirname "$0")
mkdir -p "$1"
cd "$1"

export PIP_CERT=/etc/ssl/certs/ca-certificates.crt
if [ -n "${HOST_CA_BUNDLE:-}" ]; then
    cat "$recipe/$HOST_CA_BUNDLE" >>"$PIP_CERT"
fi

lua="lua-5.4.7.tar.gz"
lua_sha256=9fbf5e28ef86c69858f6d3d34eccc32e911c1a28b4120ff3e84aaa70cfbf1e30

fetch_lua() {
    rm -f "$lua"
    /usr/lib/apt/apt-helper -o APT::Sandbox::User=root -o Acquire::Retries=1 \
        download-file "$1" "$PWD/$lua" "SHA256:$lua_sha256"
}

# Debian's source package holds upstream's tarball, byte for byte.
# shellcheck disable=SC2016 # The parentheses are apt's, not the shell's.
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | head -n 1)
fetch_lua "${mirror}pool/main/l/lua5.4/lua5.4_5.4.7.orig.tar.gz" ||
    fetch_lua "https://www.lua.org/ftp/$lua"
echo "$lua_sha256  $lua" | sha256sum --check

pip download --no-cache-dir --disable-pip-version-check --progress-bar off --only-binary :all: \
    --constraint "$recipe/constraints.txt" --dest wheels "$PACKAGE"

python3 "$recipe/make_tree.py" "$FILES"
