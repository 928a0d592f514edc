# yaml-language-server: $schema=../docs/pipeline.schema.json
# With no `destination`, the tables go into shop.db, beside this file.
name: shop
source:
  type: local
  path: files
rules:
  - folder: orders/
    table: orders
    schema: shop
  - folder: customers/
    format: xml
    table: customers
    schema: shop
    key: [id]
  - folder: events/
    format: jsonl
    table: events
    schema: shop
