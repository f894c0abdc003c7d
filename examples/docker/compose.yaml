# The balancer for every Compose project on a server. README.md has the steps.
name: lbctl

services:
  lbctl:
    build: ../..
    ports:
      - "80:80"
      - "443:443"
      - "127.0.0.1:8404:8404" # for the commands, such as "lbctl deploy", on this machine
    environment:
      DOMAIN: ${DOMAIN:?set it in .env}
      ACME_EMAIL: ${ACME_EMAIL:?set it in .env}
      DASHBOARD_USER: ${DASHBOARD_USER:?set it in .env}
    networks: [proxy]
    user: "0" # root, to open Docker's socket. Whoever can do that is root on the host in any case
    restart: unless-stopped
    stop_grace_period: 35s
    logging: {driver: local} # it rotates the log, which has a line for each request
    volumes:
      - ./config:/etc/lbctl:ro # the folder, since an editor saves a new file, which a mounted file does not follow
      - /var/run/docker.sock:/var/run/docker.sock:ro
      - state:/var/lib/lbctl # the certificates and the tokens

networks:
  proxy: {name: proxy}

volumes:
  state:
