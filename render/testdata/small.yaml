state_dir: /var/lib/lbctl
listeners:
  - {name: web, bind: 8080}
services:
  - name: shop
    response_headers: {X-Frame-Options: DENY}
    routes:
      - {host: shop.example.com}
      - {host: shop.example.com, path: /admin, allow: [10.0.0.0/8], request_headers: {X-Staff: "yes"}}
    endpoints: [{id: shop-1, address: "127.0.0.1:9001"}]
  - name: api
    routes: [{host: shop.example.com, path: /api, strip_prefix: true}]
    endpoints: [{id: api-1, address: "127.0.0.1:9002"}]
