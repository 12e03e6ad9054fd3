# shellcheck shell=bash
# What the demos share. Sourced with the path of motte as $1, it moves to a throwaway home.

# Where it can, a demo keeps its server in a network namespace of its own.
own_network=(unshare --net)
[ "$EUID" = 0 ] || own_network+=(--map-current-user --keep-caps)
if [ -z "${DEMO_NETWORK:-}" ] && "${own_network[@]}" ip link set lo up 2>/dev/null; then
    DEMO_NETWORK=own exec "${own_network[@]}" sh -c 'ip link set lo up && exec "$@"' sh "$0" "$@"
fi

example=$(cd "$(dirname "$0")" && pwd)
PATH=$(cd "$(dirname "$1")" && pwd):/usr/bin:/bin
HOME=$(mktemp -d /var/tmp/motte-demo-XXXXXX)
export API_TOKEN=made-up-token MOTTE_STATE_DIR=$HOME/state
unset XDG_CONFIG_HOME http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
trap 'rm -rf "$HOME"' EXIT
cp -r "$example" "$HOME/work"
rm "$HOME/work/demo"
cd "$HOME/work" || exit

# Starts a server that prints one line when it is ready, and ends with its input. Sets $ready.
serve() {
    coproc "$@"
    # shellcheck disable=SC2034 # for the demo
    read -r ready <&"${COPROC[0]}"
}

show() {
    printf '\n$ %s\n' "$*"
    "$@" </dev/null 2>&1 | tee "$HOME/shown"
}

# Stops the demo unless that many lines of the last output begin with that pattern.
expect() {
    [ "$(grep -c "^$2" "$HOME/shown")" = "$1" ] || { echo "demo: expected $1 x $2" >&2 && exit 1; }
}
