state_dir: /var/lib/lbctl
access_log: stdout
request_id: X-Request-Id
listeners:
  - {name: web, bind: 8080, trusted_proxies: [10.0.0.0/24]}
  - {name: raw, bind: "[::1]:5432", protocol: tcp}
services:
  - name: shop
    compress: true
    sticky: {cookie: shop, secret: not-so-secret-at-all}
    health: {path: "/healthz?it's=$HOME", interval: 1500ms}
    rate_limit: {requests: 100, per: 1m}
    cors: {origins: ["https://*.example.com"], methods: [PUT], credentials: true}
    snippet: http-response set-header X-Shop yes
    routes:
      - host: shop.example.com
        split: [{service: shop, weight: 9}, {service: canary, weight: 1}]
      - {host: shop.example.com, path: /admin, deny: [10.9.0.0/16], basic_auth: {users: ["ada:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="]}}
      - {host: shop.example.com, path: /account, forward_auth: {service: login, copy_headers: [Remote-User]}}
      - {host: shop.example.com, path: /upload, methods: [POST], max_body: 10MB, max_connections: 2}
      - {host: shop.example.com, path: '/u/(\d+)', match: regex, rewrite: {path: /users/$1}}
      - {host: shop.example.com, path: /robots.txt, respond: {body: "User-agent: *"}, add_response_headers: {X-Robots: none}}
      - {host: "**.example.com", redirect: {host: shop.example.com}, redirect_https: true, error_pages: {503: Back soon}}
    endpoints: [{id: shop-1, address: "127.0.0.1:9001"}]
  - name: canary
  - name: login
  - name: db
    balance: leastconn
    allow: [10.0.0.0/8]
    routes: [{listener: raw}]
