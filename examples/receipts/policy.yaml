sandbox:
  filesystem: {inputs: read_only}
  network:
    allow:
      - host: ledger.example.com:8443
        address: 127.0.0.1 # the demo's own server
        methods: [POST]
        paths: [/receipts]
    ca: [ledger.pem]
  desktop:
    width: 800
    height: 400
    confirm:
      keys: [Return]
      regions:
        - {name: Post, x: 660, y: 260, width: 120, height: 40}
