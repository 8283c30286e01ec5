"""What a row is: the meaning of cells, the schema, and rows as programs hold them."""
