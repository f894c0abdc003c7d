state_dir: /var/lib/lbctl
access_log: stdout

listeners:
  - {name: web, bind: "80", redirect_https: true}
  - {name: websecure, bind: "443", protocol: https, acme: true, use: [safe-headers]}

acme:
  email: ${env:ACME_EMAIL}
  # For wildcards, and for a server that the internet cannot reach:
  # dns: {provider: cloudflare, token: "${file:cloudflare.token}"}

sources:
  - {name: local, type: docker, host: "unix:///var/run/docker.sock"}

# A container takes one with a label, such as "lbctl.use: staff".
rule_sets:
  safe-headers:
    response_headers: {X-Content-Type-Options: nosniff}
  staff:
    basic_auth: {users: ["${env:DASHBOARD_USER}"]}

# lbctl makes both tokens at its first start.
admin:
  listen: "0.0.0.0:8404"
  token_file: /var/lib/lbctl/admin.token
  read_token_file: /var/lib/lbctl/read.token

services:
  - name: dashboard
    routes: [{host: "lbctl.${env:DOMAIN}"}]
    use: [staff]
    request_headers: {Authorization: "Bearer ${file:/var/lib/lbctl/read.token}"}
    endpoints: [{id: admin, address: "127.0.0.1:8404"}]
