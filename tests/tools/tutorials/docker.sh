# shellcheck shell=bash
# No registry can be reached, so an image of this machine's own programs stands in for Debian's.
BASE_IMAGE=snugfit-test-base-$$
export IMAGE=example.com/demo:$$
mkdir -p "$TOP/root/bin"
cp /bin/{bash,dd,sh,sleep,wc} "$TOP/root/bin"
ldd "$TOP"/root/bin/* | grep -o '[[:space:]]/[^ ]*' | sort -u | xargs cp -L --parents -t "$TOP/root"
tar -C "$TOP/root" -c . | docker import - "$BASE_IMAGE" >/dev/null

install /dev/stdin "$TOP/bin/docker" <<END
#!/bin/bash
docker='$(command -v docker)'
case \$1 in
  pull | push) ;;
  build) sed 's/debian:12-slim/$BASE_IMAGE/' Dockerfile >'$TOP/Dockerfile'
    DOCKER_BUILDKIT=0 "\$docker" "\$@" --file '$TOP/Dockerfile' ;;
  run) shift; exec "\$docker" run --network none "\${@/debian:12-slim/$BASE_IMAGE}" ;;
  *) exec "\$docker" "\$@" ;;
esac
END
hash -r
clean_up() { docker rmi --force "$IMAGE" "$BASE_IMAGE" &>/dev/null; }
