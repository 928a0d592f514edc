# For the Compose cluster: the example's orders, and any CSV file in any container of its Azurite.
name: shop
sources:
  examples: {type: local, path: /examples}
  azurite:
    type: azure
    account: demo
    containers: {}
    endpoint: http://azurite:10000/demo
    auth: {type: access_key, key: "${BLOBSLUICE_VAR_AZURE_KEY}"}
destination:
  url: postgres://loader:${BLOBSLUICE_VAR_PG_PASSWORD}@postgres/warehouse?sslmode=disable
interval: 10s
rules:
  - {folder: orders/, schema: shop, table: orders}
  - {nested: true}
