version: 2
sources:
  - name: shop
    tables: [{name: orders}]
  - name: ledger
    schema: _blobsluice
    tables: [{name: changes}]
