# First build the image: docker build -t snugfit-collector -f Dockerfile UNPACKED_TARBALL
services:
  collector:
    image: ${SNUGFIT_IMAGE:-snugfit-collector}
    # Before you publish it further, mount tokens and a certificate, and name them in `command:`.
    ports: ["${SNUGFIT_PUBLISH:-127.0.0.1:7733}:7733"]
    volumes: [profiles:/data]
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
volumes:
  profiles:
