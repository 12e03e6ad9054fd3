sandbox:
  network:
    allow:
      - host: api.example.com:8443
        address: 127.0.0.1 # the demo's own server
        methods: [GET]
    ca: [api.pem]
  credentials:
    secrets:
      api: {from: "env:API_TOKEN", hosts: [api.example.com]}
