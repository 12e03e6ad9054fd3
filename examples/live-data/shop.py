"""A made-up shop that keeps its database open, and books a sale for each line of its input.

usage: shop.py DATABASE ORDERS_CSV
"""
import csv
import sqlite3
import sys

shop = sqlite3.connect(sys.argv[1])
shop.executescript("""
    PRAGMA journal_mode = WAL;
    CREATE TABLE orders (day DATE, region TEXT, product TEXT, quantity INTEGER, cents INTEGER,
                         card TEXT DEFAULT 'made-up card number');
    CREATE VIEW sales AS SELECT day, region, product, quantity * cents AS cents FROM orders;
    """)
BOOK = "INSERT INTO orders (day, region, product, quantity, cents) VALUES (?, ?, ?, ?, ?)"

with shop, open(sys.argv[2], newline="") as orders:
    shop.executemany(BOOK, [(order["date"], order["region"], order["product"], order["quantity"],
                             order["unit_price"].replace(".", ""))
                            for order in csv.DictReader(orders)])
print("open", flush=True)
for line in sys.stdin:
    with shop:
        shop.execute(BOOK, line.split())
    print("booked", flush=True)
