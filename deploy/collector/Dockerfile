# The build's context is the unpacked tarball.
FROM scratch
COPY bin/snugfit-collector /snugfit-collector
# A new volume takes its owner from this folder, which an image with no shell can only get by a copy.
COPY --chown=65534:65534 LICENSE /data/LICENSE
USER 65534:65534
VOLUME /data
EXPOSE 7733
ENTRYPOINT ["/snugfit-collector", "serve", "--store", "/data/store", "--listen", "0.0.0.0:7733", "--insecure"]
