# The box may read one view of the shop's database, and gets neither the file nor a network.
sandbox:
  data:
    shop:
      from: env:SHOP_URL # sqlite:PATH here; postgresql://USER:PASSWORD@HOST/DATABASE works too
      views: [sales]
      max_rows: 20
      timeout_s: 10
  limits: {wall_clock_s: 60, memory_mb: 512}
