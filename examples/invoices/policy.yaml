# Give the agent an account that can do only the task. A box cannot restrict what it may do.
# This portal's account can also change the bank details, to show what needs your approval.
sandbox:
  network:
    sites: [https://portal.example.com:8443]
    allow:
      - host: portal.example.com:8443
        address: 127.0.0.1 # the demo's own server
        methods: [POST]
        paths: [/login]
    ca: [portal.pem]
  credentials:
    secrets:
      portal: {from: "env:PORTAL_PASSWORD", hosts: [portal.example.com], field: password}
