apiVersion: v2
name: blobsluice
description: Keeps database tables exactly in step with the files in Azure Blob Storage and Amazon S3
type: application
version: 0.1.0
appVersion: 0.1.0
