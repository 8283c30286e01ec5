#!/usr/bin/env bash
# Build the image with buildah, then train and serve in it. Needs root, but neither Docker nor a container registry:
# the base is Debian's Python, laid out by debootstrap, and pip installs from a local wheelhouse.
# Both are kept in .tools/image-check for the next run. With --prepare, stop once they are there.
set -euo pipefail
cd "$(dirname "$0")/.."

python=$PWD/.venv/bin/python
cache=$PWD/.tools/image-check
extras=${EXTRAS-dask,embeddings,postgres} # as Compose builds it
mkdir -p "$cache"

prepare_base() {
    [[ -e $cache/base.done ]] && return
    local mirror
    # shellcheck disable=SC2016
    mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)}
    rm -rf --one-file-system "$cache/base"
    debootstrap --variant=minbase --include=python3,python3-venv bookworm "$cache/base" ${mirror:+"$mirror"} \
        >"$cache/debootstrap.log"
    rm -f "$cache"/base/var/cache/apt/archives/*.deb
    touch "$cache/base.done"
}

prepare_wheels() {
    "$python" -m pip download --quiet --python-version 3.11 --only-binary :all: --dest "$cache/wheels" \
        --constraint constraints.txt ".${extras:+[$extras]}" hatchling
}

prepare_base &
base_job=$!
prepare_wheels
wait "$base_job"
[[ ${1:-} == --prepare ]] && exit

work=$(mktemp -d)
export BUILDAH_ISOLATION=chroot
buildah=(buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run")
server=
clean_up() {
    [[ -z $server ]] || kill -- "-$server" 2>/dev/null || true
    wait
    "${buildah[@]}" rm --all >/dev/null
    rm -rf --one-file-system "$work"
}
trap clean_up EXIT

base=$("${buildah[@]}" from scratch)
"${buildah[@]}" add --quiet "$base" "$cache/base" /
"${buildah[@]}" config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    --env PIP_NO_INDEX=1 --env PIP_FIND_LINKS=/wheels "$base"
"${buildah[@]}" commit --quiet --rm "$base" localhost/stand-in

# The OCI format has no health checks.
"${buildah[@]}" build --format docker --pull-never --volume "$cache/wheels:/wheels:ro" \
    --build-arg BASE_IMAGE=localhost/stand-in --build-arg "EXTRAS=$extras" --tag localhost/jmllc .

configured() {
    "${buildah[@]}" inspect --type image localhost/jmllc |
        "$python" -c "import json, sys; config = json.load(sys.stdin)['Docker']['config']; print(*$1, sep='\n')"
}
mapfile -t entrypoint < <(configured "config['Entrypoint']")
mapfile -t default_command < <(configured "config['Cmd']")
mapfile -t health_check < <(configured "config['Healthcheck']['Test'][1:]")

# The container shares this machine's network, so it listens on a free loopback port.
port=$("$python" -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
container=$("${buildah[@]}" from --pull-never localhost/jmllc)
run=("${buildah[@]}" run --env JMLLC_HOST=127.0.0.1 --env "JMLLC_PORT=$port")
fail() {
    echo "image-check: $1" >&2
    exit 1
}

user=$("${run[@]}" "$container" -- id -u)
[[ $user != 0 ]] || fail "the image runs as root"
# As Docker does for a new volume, start from the image's folder and its owner.
cp -a "$("${buildah[@]}" mount "$container")/store" "$work/store"
"${run[@]}" --volume "$work/store:/store" "$container" -- "${entrypoint[@]}" train --or-sample --skip-unchanged
if "${run[@]}" "$container" -- "${health_check[@]}" 2>/dev/null; then
    fail "the health check passes with no service"
fi

setsid "${run[@]}" --volume "$work/store:/store:ro" "$container" -- "${entrypoint[@]}" "${default_command[@]}" \
    2>"$work/serve.log" &
server=$!
request=(curl --silent --fail --noproxy '*')
"${request[@]}" --retry 60 --retry-delay 1 --retry-connrefused "127.0.0.1:$port/readyz" >/dev/null ||
    fail "the service does not start: $(cat "$work/serve.log")"
"${run[@]}" "$container" -- "${health_check[@]}" || fail "the health check fails on a ready service"
body=$("$python" -c 'import json, sys, jmllc; print(json.dumps({"instances": [jmllc.load(sys.argv[1]).schema.example()]}))' \
    "$work/store")
"${request[@]}" "127.0.0.1:$port/predict" -d "$body" | grep '"vector"' || fail "the service does not predict"
echo "image-check: built, trained and served as user $user"
