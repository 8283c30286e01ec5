#!/usr/bin/env bash
# Run a command with a container engine for Compose to use: Docker if it runs, and otherwise a podman of its own.
# That podman needs root but no registry. Its base image is Debian's Python, and pip installs from a folder of wheels.
# With --prepare in place of a command, only download those two, which are kept in .tools/stand-in.
set -euo pipefail
cd "$(dirname "$0")/.."

python=$PWD/.venv/bin/python
stand_in=$PWD/.tools/stand-in
# With private propagation, no mount or unmount reaches the host. All processes end when the first one does.
isolated=(unshare --mount --propagation private --pid --fork --kill-child --mount-proc)

can_run_podman() {
    [[ $EUID == 0 ]] || return 1
    for program in podman crun catatonit iptables ip debootstrap; do
        command -v "$program" >/dev/null || return 1
    done
}

prepare_base() {
    [[ -e $stand_in/base.tar ]] && return
    local mirror root=$work/base
    # shellcheck disable=SC2016
    mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
    local bootstrap=(debootstrap --variant=minbase --include=python3-venv bookworm "$root" ${mirror:+"$mirror"})
    # debootstrap gives up at the first download that fails, so it has a second try.
    "${isolated[@]}" "${bootstrap[@]}" >/dev/null || { rm -rf "$root" && "${isolated[@]}" "${bootstrap[@]}"; }
    tar --create --directory "$root" --exclude '*.deb' --exclude './var/lib/apt/lists/*' --file "$work/base.tar" .
    mv "$work/base.tar" "$stand_in/base.tar"
}

prepare_wheels() {
    local stamp=$stand_in/wheels.done
    [[ $stamp -nt constraints.txt && $stamp -nt pyproject.toml ]] && return
    "$python" -m pip download --quiet --quiet --python-version 3.11 --only-binary :all: --dest "$stand_in/wheels" \
        --constraint constraints.txt '.[dask,embeddings,postgres]' hatchling
    touch "$stamp"
}

# This runs inside the new namespaces, and nowhere else.
start_podman() {
    ip link set lo up
    # podman keeps locks, sockets and caches here, wherever its storage is.
    for folder in /run /dev/shm /var/lib /var/cache; do
        mount -t tmpfs tmpfs "$folder"
    done
    # crun refuses a mix of both versions of cgroups.
    if mountpoint --quiet /sys/fs/cgroup/unified; then
        umount /sys/fs/cgroup/unified
    fi
    # The cgroups themselves are still the host's, so nothing here may change them.
    for folder in $(findmnt --noheadings --list --types cgroup,cgroup2 --output TARGET); do
        mount -o remount,bind,ro "$folder"
    done

    # A build ignores the setting that disables them, so crun is told too.
    printf '#!/bin/sh\nexec %s --cgroup-manager=disabled "$@"\n' "$(command -v crun)" >"$work/crun"
    chmod +x "$work/crun"

    # By default, podman asks for limits above ours, which not every root may set.
    local files processes
    files=$(ulimit -Hn)
    processes=$(ulimit -Hu | sed s/unlimited/-1/)

    export CONTAINERS_CONF=$work/containers.conf CONTAINERS_STORAGE_CONF=$work/storage.conf
    cat >"$CONTAINERS_CONF" <<END
[containers]
cgroups = "disabled"
default_ulimits = ["nofile=$files:$files", "nproc=$processes:$processes"]
log_driver = "k8s-file"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
image_copy_tmp_dir = "$work"
runtime = "crun"
[engine.runtimes]
crun = ["$work/crun"]
[network]
network_backend = "netavark"
network_config_dir = "$work/networks"
END
    cat >"$CONTAINERS_STORAGE_CONF" <<END
[storage]
driver = "overlay"
graphroot = "$work/storage"
runroot = "/run/containers"
END

    export BASE_IMAGE=localhost/stand-in DOCKER_HOST=unix:///run/podman.sock DOCKER_BUILDKIT=0
    "$python" -m http.server --bind 127.0.0.1 --directory "$stand_in/wheels" 80 &>/dev/null &
    podman import --quiet --change 'ENV PATH=/usr/sbin:/usr/bin:/sbin:/bin' --change 'ENV PIP_NO_INDEX=1' \
        --change 'ENV PIP_FIND_LINKS=http://127.0.0.1/' "$stand_in/base.tar" "$BASE_IMAGE" >/dev/null
    podman system service --time 0 "$DOCKER_HOST" &>"$work/podman.log" &
    curl --silent --show-error --retry 60 --retry-delay 1 --retry-all-errors --output /dev/null \
        --unix-socket /run/podman.sock http://localhost/_ping 2>>"$work/podman.log" || {
        cat "$work/podman.log" >&2
        exit 1
    }
}

if [[ ${1:?give a command} == --inside && $$ == 1 ]]; then
    work=$2
    start_podman
    "${@:3}"
    exit
fi

if docker info &>/dev/null || ! can_run_podman; then
    [[ $1 == --prepare ]] || exec "$@" # which says so itself if it finds no engine
    exit
fi

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
mkdir -p "$stand_in"
prepare_base
prepare_wheels
[[ $1 == --prepare ]] || "${isolated[@]}" --net deploy/with-engine.sh --inside "$work" "$@"
