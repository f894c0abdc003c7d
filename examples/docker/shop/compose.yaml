# An app, as a project of its own. Its service in lbctl is shop-web.
name: shop

services:
  web:
    image: nginx:alpine
    deploy: {replicas: 2}
    restart: unless-stopped
    networks: [default, proxy]
    labels:
      lbctl.host: shop.${DOMAIN:?set it in .env}
      lbctl.health.path: /

networks:
  proxy: {external: true}
