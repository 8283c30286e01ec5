#!/usr/bin/env bash
# Print the time from a plain `up` to the first prediction, and the image's size, for this checkout or the one named.
# The first `up` builds the image and trains on the sample. The second follows a `down`, and finds both done.
set -euo pipefail
cd "${1:-$(dirname "$0")/..}"

compose=(docker compose)
docker compose version &>/dev/null || compose=(docker-compose)
project=jmllc-timing-$$
compose+=(--project-name "$project" --env-file /dev/null --file docker-compose.yml)
# Of the caller's variables, Compose sees only those that find the engine and the base image.
mapfile -t kept < <(env | grep -E '^(PATH|HOME|BASE_IMAGE|DOCKER_\w+|XDG_\w+)=')
work=$(mktemp -d)
mkdir --mode 755 "$work/empty"
compose=(env -i "${kept[@]}" API_PORT=0 "MODEL_STORE=$work/empty" "${compose[@]}")
quietly() {
    "$@" &>"$work/log" || { cat "$work/log" >&2 && return 1; }
}
clean_up() {
    quietly "${compose[@]}" down --volumes
    docker image rm "$project-train" &>/dev/null || true # a podman of our own is thrown away whole
    rm -r "$work"
}
trap clean_up EXIT

row='{"pump": "B", "temperature": 88, "vibration": 2.5, "pressure": 5.5, "flow": 120, "hours_since_service": 900}'
for which in first second; do
    quietly "${compose[@]}" down
    SECONDS=0
    quietly "${compose[@]}" up --detach
    port=$("${compose[@]}" port api 8000)
    quietly curl --silent --show-error --fail --noproxy '*' --retry 120 --retry-delay 1 --retry-all-errors \
        "127.0.0.1:${port##*:}/predict" --data "{\"instances\": [$row]}"
    echo "The $which up answered after $SECONDS s."
done
"${compose[@]}" images
