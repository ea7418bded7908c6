demo_rows: 300
