#!/bin/sh
# Installs a released gitmoot binary, after checking it against the release's SHA256SUMS.
#   GITMOOT_VERSION      a tag such as v0.1.0; by default the latest
#   GITMOOT_INSTALL_DIR  by default ~/.local/bin
#   GITMOOT_REPOSITORY   the owner/repo whose releases to use
#   GITMOOT_RELEASE_URL  a mirror of one release's files, in place of GitHub
set -eu
published=

fail() {
  echo "error: $1" >&2
  exit 1
}

fetch() {
  if command -v curl >/dev/null; then
    curl -fsSL --retry 3 -o "$work/$1" "$url/$1"
  else
    wget -q -O "$work/$1" "$url/$1"
  fi || fail "cannot download $url/$1 with curl or wget"
}

# All work is inside main, so that a truncated download of this script executes nothing.
main() {
  case $(uname -s) in
    Linux) os=linux ;;
    Darwin) os=darwin ;;
    *) fail "gitmoot runs on Linux and macOS, not $(uname -s)" ;;
  esac
  case $(uname -m) in
    x86_64 | amd64) arch=x64 ;;
    arm64 | aarch64) arch=arm64 ;;
    *) fail "there is no gitmoot binary for $(uname -m)" ;;
  esac

  repository=${GITMOOT_REPOSITORY:-$published}
  [ -n "$repository${GITMOOT_RELEASE_URL:-}" ] || fail "set GITMOOT_REPOSITORY to the owner/repo that publishes gitmoot"
  case ${GITMOOT_VERSION:-latest} in
    latest) release=latest/download ;;
    *) release=download/v${GITMOOT_VERSION#v} ;;
  esac
  url=${GITMOOT_RELEASE_URL:-https://github.com/$repository/releases/$release}
  dir=${GITMOOT_INSTALL_DIR:-$HOME/.local/bin}
  file=gitmoot-$os-$arch.gz

  # The temporary directory is inside $dir, so the last step is an atomic rename that does not affect a running daemon.
  mkdir -p "$dir" && work=$(mktemp -d "$dir/.gitmoot.XXXXXX") || fail "cannot write to $dir; set GITMOOT_INSTALL_DIR"
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' HUP INT TERM
  fetch SHA256SUMS
  fetch "$file"
  sum=$({ sha256sum || shasum -a 256; } <"$work/$file" 2>/dev/null) || fail "neither sha256sum nor shasum is installed"
  grep -qxF "${sum%% *}  $file" "$work/SHA256SUMS" || fail "$file does not match its checksum; nothing was installed"
  gzip -dc "$work/$file" >"$work/gitmoot"
  chmod 755 "$work/gitmoot"
  version=$("$work/gitmoot" version) || fail "the binary does not run here; on Linux it needs glibc"
  mv -f "$work/gitmoot" "$dir/gitmoot"

  echo "installed $version at $dir/gitmoot"
  case :$PATH: in
    *:"$dir":*) echo "next: gitmoot smoke all" ;;
    *) echo "next: add $dir to PATH, then run gitmoot smoke all" ;;
  esac
}

main
