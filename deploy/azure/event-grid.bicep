// Sends a storage account's blob events to a webhook, to a Storage Queue, or to both.

@description('The storage account, in this resource group.')
param account string

@description('https://SCANNER/events/PIPELINE?key=SECRET. The pipeline must be running, to answer the handshake. Empty for none.')
@secure()
param webhookUrl string = ''

@description('The queue to make in the same account. Empty for none.')
param queueName string = ''

@description('Only the events of this container. Empty for all.')
param container string = ''

@description('The hierarchical namespace (Data Lake Storage) also has renames and directories.')
param isDataLake bool = false

param location string = resourceGroup().location

var filter = {
  subjectBeginsWith: empty(container) ? '' : '/blobServices/default/containers/${container}/'
  includedEventTypes: concat(
    ['Microsoft.Storage.BlobCreated', 'Microsoft.Storage.BlobDeleted'],
    isDataLake
      ? ['Microsoft.Storage.BlobRenamed', 'Microsoft.Storage.DirectoryRenamed', 'Microsoft.Storage.DirectoryDeleted']
      : []
  )
}
// Storage Queue Data Message Sender
var senderRole = subscriptionResourceId('Microsoft.Authorization/roleDefinitions', 'c6a89b2d-59bc-44d0-9896-0f6e12d7b80a')

resource storage 'Microsoft.Storage/storageAccounts@2023-05-01' existing = {
  name: account

  resource queues 'queueServices' existing = {
    name: 'default'
  }
}

// An account has at most one system topic. If it has one already, give this resource that name.
resource topic 'Microsoft.EventGrid/systemTopics@2022-06-15' = {
  name: '${account}-events'
  location: location
  identity: { type: 'SystemAssigned' }
  properties: { source: storage.id, topicType: 'Microsoft.Storage.StorageAccounts' }
}

resource toWebhook 'Microsoft.EventGrid/systemTopics/eventSubscriptions@2022-06-15' = if (!empty(webhookUrl)) {
  parent: topic
  name: 'blobsluice-webhook'
  properties: {
    filter: filter
    eventDeliverySchema: 'CloudEventSchemaV1_0'
    destination: {
      endpointType: 'WebHook'
      properties: { endpointUrl: webhookUrl, maxEventsPerBatch: 500, preferredBatchSizeInKilobytes: 512 }
    }
  }
}

resource queue 'Microsoft.Storage/storageAccounts/queueServices/queues@2023-05-01' = if (!empty(queueName)) {
  parent: storage::queues
  name: empty(queueName) ? 'unused' : queueName
}

// With its own identity, Event Grid passes the account's firewall as a trusted service.
resource maySend 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!empty(queueName)) {
  scope: storage
  name: guid(topic.id, senderRole)
  properties: { roleDefinitionId: senderRole, principalId: topic.identity.principalId, principalType: 'ServicePrincipal' }
}

resource toQueue 'Microsoft.EventGrid/systemTopics/eventSubscriptions@2022-06-15' = if (!empty(queueName)) {
  parent: topic
  name: 'blobsluice-queue'
  dependsOn: [queue, maySend]
  properties: {
    filter: filter
    deliveryWithResourceIdentity: {
      identity: { type: 'SystemAssigned' }
      destination: { endpointType: 'StorageQueue', properties: { resourceId: storage.id, queueName: queueName } }
    }
  }
}
