AWSTemplateFormatVersion: "2010-09-09"
Description: An SQS queue of one bucket's object events, by way of EventBridge, and the policy that blobsluice needs.

Parameters:
  Bucket:
    Type: String
    Description: The bucket. It must have "Send notifications to Amazon EventBridge" turned on.

Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true

  Rule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created, Object Deleted, Object Restore Completed]
        detail: {bucket: {name: [!Ref Bucket]}}
      Targets:
        - {Id: queue, Arn: !GetAtt Queue.Arn}

  RuleMaySend:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition: {ArnEquals: {"aws:SourceArn": !GetAtt Rule.Arn}}

  Reader:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "s3:ListBucket", Resource: !Sub "arn:${AWS::Partition}:s3:::${Bucket}"}
          - {Effect: Allow, Action: "s3:GetObject", Resource: !Sub "arn:${AWS::Partition}:s3:::${Bucket}/*"}
          - {Effect: Allow, Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage"], Resource: !GetAtt Queue.Arn}

Outputs:
  QueueUrl:
    Description: The `queue` of the pipeline's `sqs` trigger.
    Value: !Ref Queue
  ReaderPolicy:
    Description: Attach it to the user or role that blobsluice signs in as.
    Value: !Ref Reader
