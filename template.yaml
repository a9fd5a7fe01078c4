AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: icetender - serverless maintenance for Apache Iceberg tables

# docs/deploying.md explains the parameters. IAM is written out in full, one role per function:
# the end-to-end tests check every call that a function makes against it.

Parameters:
  DataBuckets:
    Type: CommaDelimitedList
    Description: Names of the S3 buckets that hold the tables, separated by commas. No other bucket can be read, written or deleted from.
    AllowedPattern: "[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"
    ConstraintDescription: must be bucket names, without s3:// or a path
  GlueDatabases:
    Type: CommaDelimitedList
    Default: "*"
    Description: Glue databases whose tables may be read and committed to, separated by commas. * is a wildcard.
  SecretPrefix:
    Type: String
    Default: icetender/
    Description: Catalogs may use only the Secrets Manager secrets whose names start with this.
    AllowedPattern: "[A-Za-z0-9/_+=.@-]+"
  DataRoleArn:
    Type: String
    Default: ""
    Description: A role to assume for Glue and the data buckets, such as one in the account that owns them.
    AllowedPattern: "(arn:[a-z-]+:iam::[0-9]{12}:role/.+)?"
  DataKmsKeyArns:
    Type: CommaDelimitedList
    Default: ""
    Description: Your KMS keys that encrypt the data buckets, the Glue catalog or the catalogs' secrets, separated by commas.
    AllowedPattern: "(arn:[a-z-]+:kms:.+:key/.+)?"
    ConstraintDescription: must be the ARNs of keys, since an alias grants nothing
  CatalogPolicyArn:
    Type: String
    Default: ""
    Description: A managed policy of your own for the roles that talk to catalogs, such as one for a SigV4 REST catalog.
    AllowedPattern: "(arn:[a-z-]+:iam::[0-9a-z]+:policy/.+)?"
  StateKmsKeyArn:
    Type: String
    Default: ""
    Description: Your KMS key for the stack's table, bucket, FIFO queues and webhook secret. Left empty, AWS's keys encrypt them.
    AllowedPattern: "(arn:[a-z-]+:kms:.+:key/.+)?"
  LogsKmsKeyArn:
    Type: String
    Default: ""
    Description: Your KMS key for the log group. Its key policy must allow CloudWatch Logs to use it.
    AllowedPattern: "(arn:[a-z-]+:kms:.+:key/.+)?"
  PermissionsBoundaryArn:
    Type: String
    Default: ""
    Description: A permissions boundary for every role in the stack.
    AllowedPattern: "(arn:[a-z-]+:iam::[0-9a-z]+:policy/.+)?"
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Private subnets for the functions that talk to catalogs, separated by commas. They need a NAT gateway or VPC endpoints.
  SparkSubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Private subnets for Spark jobs, separated by commas. Without them Spark reaches only Glue catalogs.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Security groups for SubnetIds and SparkSubnetIds, separated by commas.
  WorkerMemoryMB:
    Type: Number
    Default: 1024
    MinValue: 1024
    MaxValue: 10240
    Description: Memory of the native worker, which gets one vCPU per 1,769 MB. More makes large runs quicker, and small ones dearer. New accounts are limited to 3,008.
  WorkerScratchMB:
    Type: Number
    Default: 10240
    MinValue: 512
    MaxValue: 10240
    Description: Disk space of the native worker, for the delete keys and the rows of a sort that do not fit in its memory.
  WorkerConcurrency:
    Type: Number
    Default: 20
    MinValue: 2
    MaxValue: 1000
    Description: How many native runs may go at once for crons, and as many again for commits. It reserves nothing. Set 2 in a new account, which can run only 10 functions at once in all.
  NativeMaxMiB:
    Type: Number
    Default: 2048
    MinValue: 1
    Description: With engine auto, a plan that rewrites more than this many MiB goes to Spark.
  Spark:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether to run large plans, and files that the native engine cannot read, on EMR Serverless. An idle application costs nothing.
  SparkApplicationId:
    Type: String
    Default: ""
    Description: An ARM64 Spark application of your own on emr-7.13.0. Left empty, the stack creates one.
    AllowedPattern: "[0-9a-z]{0,64}"
  SparkMaxJobs:
    Type: Number
    Default: 4
    MinValue: 1
    MaxValue: 1000
    Description: How many Spark jobs may run at once. Further runs wait.
  SparkMaxVcpus:
    Type: Number
    Default: 16
    MinValue: 4
    Description: How many vCPUs all Spark jobs may use together. Keep it within the account's quota, which starts at 16.
  Webhook:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether to take commit events over HTTPS. The webhook is the stack's only public endpoint.
  WebhookRate:
    Type: Number
    Default: 50
    MinValue: 1
    Description: How many webhook requests are allowed each second, and in a burst. Further requests get status 429.
  GlueEvents:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether to take commit events from Glue, through this Region's default event bus.
  EventBusName:
    Type: String
    Default: default
    Description: The EventBridge bus that gets an event for each finished run.
    AllowedPattern: "[A-Za-z0-9._/-]+"
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic to notify when an alarm fires or clears.
    AllowedPattern: "(arn:[a-z-]+:sns:.+)?"
  Dashboard:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether to create a CloudWatch dashboard.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 3653]
    Description: How long the functions' and the Spark jobs' logs are kept.

Rules:
  SubnetsNeedSecurityGroups:
    RuleCondition: {"Fn::EachMemberEquals": [!Ref SecurityGroupIds, ""]}
    Assertions:
      - Assert: !And [{"Fn::EachMemberEquals": [!Ref SubnetIds, ""]}, {"Fn::EachMemberEquals": [!Ref SparkSubnetIds, ""]}]
        AssertDescription: SubnetIds and SparkSubnetIds need SecurityGroupIds.

Conditions:
  HasDataRole: !Not [!Equals [!Ref DataRoleArn, ""]]
  HasDataKeys: !Not [!Equals [!Join ["", !Ref DataKmsKeyArns], ""]]
  HasCatalogPolicy: !Not [!Equals [!Ref CatalogPolicyArn, ""]]
  HasStateKey: !Not [!Equals [!Ref StateKmsKeyArn, ""]]
  HasLogsKey: !Not [!Equals [!Ref LogsKmsKeyArn, ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  HasVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  HasSparkVpc: !Not [!Equals [!Join ["", !Ref SparkSubnetIds], ""]]
  HasSpark: !Equals [!Ref Spark, "true"]
  CreatesSpark: !And [!Condition HasSpark, !Equals [!Ref SparkApplicationId, ""]]
  HasWebhook: !Equals [!Ref Webhook, "true"]
  HasGlueEvents: !Equals [!Ref GlueEvents, "true"]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  HasDashboard: !Equals [!Ref Dashboard, "true"]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [arm64]
    MemorySize: 256
    Timeout: 30
    LoggingConfig:
      LogGroup: !Ref Logs
    Environment:
      Variables:
        ICETENDER_FORMAT: "1"
        ICETENDER_STACK_NAME: !Ref AWS::StackName
        ICETENDER_ACCOUNT: !Ref AWS::AccountId
        ICETENDER_TABLE: !Ref StateTable
        ICETENDER_BUCKET: !Ref StateBucket
        ICETENDER_EXPAND_QUEUE: !Ref ExpandQueue
        ICETENDER_CRON_QUEUE: !Ref CronQueue
        ICETENDER_COMMIT_QUEUE: !Ref CommitQueue
        ICETENDER_CRON_WORK_QUEUE: !Ref CronWorkQueue
        ICETENDER_COMMIT_WORK_QUEUE: !Ref CommitWorkQueue
        ICETENDER_DEAD_LETTER_QUEUE: !Ref DeadLetterQueue
        ICETENDER_DATA_ROLE_ARN: !Ref DataRoleArn
        ICETENDER_EVENT_BUS: !Ref EventBusName
        ICETENDER_NATIVE_MAX_MIB: !Ref NativeMaxMiB
        ICETENDER_SPARK_APPLICATION: !If [HasSpark, !If [CreatesSpark, !Ref SparkApplication, !Ref SparkApplicationId], ""]
        ICETENDER_SPARK_ROLE: !If [HasSpark, !GetAtt SparkJobRole.Arn, ""]
        ICETENDER_SPARK_VPC: !If [HasSparkVpc, "true", "false"]
        ICETENDER_SPARK_MAX_JOBS: !Ref SparkMaxJobs
        ICETENDER_SPARK_MAX_VCPUS: !Ref SparkMaxVcpus

Resources:

  # State ------------------------------------------------------------------------------------------

  StateTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: ix, AttributeType: S}
        - {AttributeName: rk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: ranked
          KeySchema:
            - {AttributeName: ix, KeyType: HASH}
            - {AttributeName: rk, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: !If
        - HasStateKey
        - {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref StateKmsKeyArn}
        - !Ref AWS::NoValue

  # Retained, because CloudFormation cannot delete a bucket that holds anything.
  StateBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - !If
            - HasStateKey
            - BucketKeyEnabled: true
              ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref StateKmsKeyArn}
            - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - {Id: DeletionPlans, Status: Enabled, Prefix: plans/, ExpirationInDays: 90}
          - {Id: SparkLogs, Status: Enabled, Prefix: logs/, ExpirationInDays: !Ref LogRetentionDays}
          - {Id: AbandonedUploads, Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}

  StateBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref StateBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt StateBucket.Arn, !Sub "${StateBucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  # One group for all functions, so that one query follows a run from its trigger to its end.
  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasLogsKey, !Ref LogsKmsKeyArn, !Ref AWS::NoValue]

  # Queues -----------------------------------------------------------------------------------------
  # A visibility timeout outlasts its function's timeout, but only matters after a crash: a function
  # that sees a failure asks for the message back sooner.

  ExpandQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      VisibilityTimeout: 360
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 8}
      SqsManagedSseEnabled: !If [HasStateKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasStateKey, !Ref StateKmsKeyArn, !Ref AWS::NoValue]

  CronQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      VisibilityTimeout: 180
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 8}
      SqsManagedSseEnabled: !If [HasStateKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasStateKey, !Ref StateKmsKeyArn, !Ref AWS::NoValue]

  CommitQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      VisibilityTimeout: 180
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 8}
      SqsManagedSseEnabled: !If [HasStateKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasStateKey, !Ref StateKmsKeyArn, !Ref AWS::NoValue]

  CronWorkQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      VisibilityTimeout: 960
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 8}
      SqsManagedSseEnabled: !If [HasStateKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasStateKey, !Ref StateKmsKeyArn, !Ref AWS::NoValue]

  CommitWorkQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      VisibilityTimeout: 960
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 8}
      SqsManagedSseEnabled: !If [HasStateKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasStateKey, !Ref StateKmsKeyArn, !Ref AWS::NoValue]

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      FifoQueue: true
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: !If [HasStateKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasStateKey, !Ref StateKmsKeyArn, !Ref AWS::NoValue]

  # Glue's events wait here, so that one invocation records many. Only a standard queue has a batching window.
  GlueEventQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      VisibilityTimeout: 160
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadEventQueue.Arn, maxReceiveCount: 8}
      SqsManagedSseEnabled: true

  # Glue and EMR events that could not be handled. Lambda and EventBridge need a standard queue.
  DeadEventQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  DeadEventQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadEventQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: KeepUndeliveredEvents
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt DeadEventQueue.Arn
            Condition:
              ArnLike: {aws:SourceArn: !Sub "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*"}

  # Functions --------------------------------------------------------------------------------------

  Tick:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: functions, WorkingDirectory: functions}
    Properties:
      Description: Fires each cron and poll that is due
      CodeUri: functions/tick
      Role: !GetAtt TickRole.Arn
      Timeout: 50
      # The next minute's invocation is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        EveryMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)

  Expand:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: functions, WorkingDirectory: functions}
    Properties:
      Description: Lists the tables of a cron or poll that has fired, and queues their work
      CodeUri: functions/expand
      Role: !GetAtt ExpandRole.Arn
      MemorySize: 512
      Timeout: 300
      VpcConfig: !If
        - HasVpc
        - {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}
        - !Ref AWS::NoValue
      Events:
        Expansions:
          Type: SQS
          Properties:
            Queue: !GetAtt ExpandQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 2}

  Commit:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: functions, WorkingDirectory: functions}
    Properties:
      Description: Records commits, from the webhook and from Glue
      CodeUri: functions/commit
      Role: !GetAtt CommitRole.Arn
      Timeout: 25
      Environment:
        Variables:
          ICETENDER_WEBHOOK_SECRET_ARN: !If [HasWebhook, !Ref WebhookSecret, ""]
          ICETENDER_DEAD_EVENT_QUEUE: !Ref DeadEventQueue
      Events:
        GlueEvents:
          Type: SQS
          Properties:
            Queue: !GetAtt GlueEventQueue.Arn
            BatchSize: 200
            MaximumBatchingWindowInSeconds: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 5}

  Dispatch:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: functions, WorkingDirectory: functions}
    Properties:
      Description: Locks the tables of queued work and creates their runs
      CodeUri: functions/dispatch
      Role: !GetAtt DispatchRole.Arn
      Events:
        Crons:
          Type: SQS
          Properties:
            Queue: !GetAtt CronQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 2}
        Commits:
          Type: SQS
          Properties:
            Queue: !GetAtt CommitQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref WorkerConcurrency}

  Worker:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: functions, WorkingDirectory: functions}
    Properties:
      Description: Carries out a run's steps, or hands them to Spark
      CodeUri: functions/worker
      Role: !GetAtt WorkerRole.Arn
      MemorySize: !Ref WorkerMemoryMB
      EphemeralStorage: {Size: !Ref WorkerScratchMB}
      Timeout: 900
      VpcConfig: !If
        - HasVpc
        - {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}
        - !Ref AWS::NoValue
      Events:
        Crons:
          Type: SQS
          Properties:
            Queue: !GetAtt CronWorkQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref WorkerConcurrency}
        Commits:
          Type: SQS
          Properties:
            Queue: !GetAtt CommitWorkQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref WorkerConcurrency}

  Reconcile:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: functions, WorkingDirectory: functions}
    Properties:
      Description: Recovers runs whose job has died, and queues work for pending triggers
      CodeUri: functions/reconcile
      Role: !GetAtt ReconcileRole.Arn
      Timeout: 50
      # The next minute's invocation is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        EveryMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)

  Settle:
    Type: AWS::Serverless::Function
    Condition: HasSpark
    Metadata: {BuildMethod: makefile, ContextPath: functions, WorkingDirectory: functions}
    Properties:
      Description: Closes the runs of a Spark job that has ended
      CodeUri: functions/settle
      Role: !GetAtt SettleRole.Arn
      DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt DeadEventQueue.Arn}

  # Commit events ----------------------------------------------------------------------------------

  # A rule is named so that its permission can come first. EventBridge does not retry an event that lacks one.
  GlueRule:
    Type: AWS::Events::Rule
    Condition: HasGlueEvents
    DependsOn: GlueEventQueuePolicy
    Properties:
      Name: !Sub ["icetender-glue-${Id}", {Id: !Select [2, !Split [/, !Ref "AWS::StackId"]]}]
      Description: Tells icetender of commits to Glue tables
      EventPattern:
        source: [aws.glue]
        detail-type: [Glue Data Catalog Table State Change]
        detail:
          typeOfChange: [UpdateTable]
      Targets:
        - {Id: commit, Arn: !GetAtt GlueEventQueue.Arn, DeadLetterConfig: {Arn: !GetAtt DeadEventQueue.Arn}}

  GlueEventQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: HasGlueEvents
    Properties:
      Queues: [!Ref GlueEventQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: DeliverGlueEvents
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt GlueEventQueue.Arn
            Condition:
              ArnLike:
                aws:SourceArn: !Sub
                  - arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/icetender-glue-${Id}
                  - Id: !Select [2, !Split [/, !Ref AWS::StackId]]

  WebhookSecret:
    Type: AWS::SecretsManager::Secret
    Condition: HasWebhook
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Description: Signs icetender's webhook requests. Its current and previous versions are both accepted.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}
      KmsKeyId: !If [HasStateKey, !Ref StateKmsKeyArn, !Ref AWS::NoValue]

  WebhookApi:
    Type: AWS::ApiGatewayV2::Api
    Condition: HasWebhook
    Properties:
      Name: !Sub ${AWS::StackName}-webhook
      ProtocolType: HTTP

  WebhookIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: HasWebhook
    Properties:
      ApiId: !Ref WebhookApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt Commit.Arn
      PayloadFormatVersion: "2.0"

  WebhookRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: HasWebhook
    Properties:
      ApiId: !Ref WebhookApi
      RouteKey: POST /v1/commits/{catalog}
      Target: !Sub integrations/${WebhookIntegration}

  WebhookStage:
    Type: AWS::ApiGatewayV2::Stage
    Condition: HasWebhook
    Properties:
      ApiId: !Ref WebhookApi
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings: {ThrottlingRateLimit: !Ref WebhookRate, ThrottlingBurstLimit: !Ref WebhookRate}

  WebhookPermission:
    Type: AWS::Lambda::Permission
    Condition: HasWebhook
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !GetAtt Commit.Arn
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${WebhookApi}/*

  # Spark ------------------------------------------------------------------------------------------

  # EMR refuses most changes to an application that is started, so nothing here varies by release
  # of icetender. Its architecture is the worker's, whose executable runs in the job.
  SparkApplication:
    Type: AWS::EMRServerless::Application
    Condition: CreatesSpark
    Properties:
      Type: SPARK
      ReleaseLabel: emr-7.13.0
      Architecture: ARM64
      AutoStartConfiguration: {Enabled: true}
      AutoStopConfiguration: {Enabled: true, IdleTimeoutMinutes: 2}
      MaximumCapacity:
        Cpu: !Sub ${SparkMaxVcpus} vCPU
        # Ten GB per vCPU is more than any worker has, so the vCPUs are the cap that binds.
        Memory: !Sub ${SparkMaxVcpus}0 GB
      NetworkConfiguration: !If
        - HasSparkVpc
        - {SubnetIds: !Ref SparkSubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}
        - !Ref AWS::NoValue

  SparkRule:
    Type: AWS::Events::Rule
    Condition: HasSpark
    DependsOn: SparkRulePermission
    Properties:
      Name: !Sub ["icetender-spark-${Id}", {Id: !Select [2, !Split [/, !Ref "AWS::StackId"]]}]
      Description: Tells icetender that a Spark job has ended
      EventPattern:
        source: [aws.emr-serverless]
        detail-type: [EMR Serverless Job Run State Change]
        detail:
          applicationId: [!If [CreatesSpark, !Ref SparkApplication, !Ref SparkApplicationId]]
          state: [SUCCESS, FAILED, CANCELLED]
      Targets:
        - {Id: settle, Arn: !GetAtt Settle.Arn, DeadLetterConfig: {Arn: !GetAtt DeadEventQueue.Arn}}

  SparkRulePermission:
    Type: AWS::Lambda::Permission
    Condition: HasSpark
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !GetAtt Settle.Arn
      Principal: events.amazonaws.com
      SourceArn: !Sub
        - arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/icetender-spark-${Id}
        - Id: !Select [2, !Split [/, !Ref AWS::StackId]]

  # Rights that several roles share ----------------------------------------------------------------

  StatePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read and write icetender's records
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Transactions are authorized by the actions that they hold.
          - Sid: SwapRecords
            Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem]
            Resource: !GetAtt StateTable.Arn
          - Sid: LookUpRecords
            Effect: Allow
            Action: dynamodb:Query
            Resource: !Sub ${StateTable.Arn}/index/ranked
          - !If
            - HasStateKey
            - Sid: UseStateKey
              Effect: Allow
              Action: [kms:Decrypt, kms:GenerateDataKey]
              Resource: !Ref StateKmsKeyArn
            - !Ref AWS::NoValue

  LogPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Write icetender's logs, which carry its metrics
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: WriteLogs
            Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt Logs.Arn

  ClosePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Follow up on the runs that a function closes
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: PurgeOldRuns
            Effect: Allow
            Action: dynamodb:DeleteItem
            Resource: !GetAtt StateTable.Arn
          - Sid: AnnounceFinishedRuns
            Effect: Allow
            Action: events:PutEvents
            Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${EventBusName}
            Condition:
              StringEquals: {events:source: icetender}

  # A list becomes ARNs by Join and Split. Join's delimiter must be a literal, hence arn:*.
  CatalogPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Find tables in catalogs
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadGlue
            Effect: Allow
            Action: [glue:GetCatalog, glue:GetDatabase, glue:GetDatabases, glue:GetTable, glue:GetTables]
            Resource: !Split
              - ","
              - !Sub
                - arn:*:glue:*:*:catalog,arn:*:glue:*:*:database/${Databases},arn:*:glue:*:*:table/${Tables}/*
                - Databases: !Join [",arn:*:glue:*:*:database/", !Ref GlueDatabases]
                  Tables: !Join ["/*,arn:*:glue:*:*:table/", !Ref GlueDatabases]
          - Sid: ReadCatalogSecrets
            Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretPrefix}*
          - !If
            - HasDataRole
            - Sid: AssumeDataRole
              Effect: Allow
              Action: sts:AssumeRole
              Resource: !Ref DataRoleArn
            - !Ref AWS::NoValue
          - !If
            - HasDataKeys
            - Sid: DecryptWithDataKeys
              Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref DataKmsKeyArns
            - !Ref AWS::NoValue

  MaintainPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Rewrite, commit and delete in the data buckets
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: CommitToGlue
            Effect: Allow
            Action: glue:UpdateTable
            Resource: !Split
              - ","
              - !Sub
                - arn:*:glue:*:*:catalog,arn:*:glue:*:*:database/${Databases},arn:*:glue:*:*:table/${Tables}/*
                - Databases: !Join [",arn:*:glue:*:*:database/", !Ref GlueDatabases]
                  Tables: !Join ["/*,arn:*:glue:*:*:table/", !Ref GlueDatabases]
          # The trash leaves a file to the bucket's versions only if those last long enough.
          - Sid: ListDataBuckets
            Effect: Allow
            Action: [s3:ListBucket, s3:GetBucketLocation, s3:GetBucketVersioning, s3:GetLifecycleConfiguration]
            Resource: !Split
              - ","
              - !Sub
                - arn:*:s3:::${Rest}
                - Rest: !Join [",arn:*:s3:::", !Ref DataBuckets]
          - Sid: MaintainDataFiles
            Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: !Split
              - ","
              - !Sub
                - arn:*:s3:::${Rest}/*
                - Rest: !Join ["/*,arn:*:s3:::", !Ref DataBuckets]
          - Sid: KeepDeletionPlans
            Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: !Sub ${StateBucket.Arn}/plans/*
          # Without it S3 answers 403 for a key that is merely missing.
          - Sid: TellMissingFromForbidden
            Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt StateBucket.Arn
          - !If
            - HasDataKeys
            - Sid: EncryptWithDataKeys
              Effect: Allow
              Action: [kms:Encrypt, kms:GenerateDataKey]
              Resource: !Ref DataKmsKeyArns
            - !Ref AWS::NoValue

  WatchJobsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasSpark
    Properties:
      Description: Follow and stop Spark jobs
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: WatchJobs
            Effect: Allow
            Action: [emr-serverless:GetJobRun, emr-serverless:CancelJobRun, emr-serverless:ListJobRuns]
            Resource:
              - !Sub
                - arn:${AWS::Partition}:emr-serverless:${AWS::Region}:${AWS::AccountId}:/applications/${Id}
                - Id: !If [CreatesSpark, !Ref SparkApplication, !Ref SparkApplicationId]
              - !Sub
                - arn:${AWS::Partition}:emr-serverless:${AWS::Region}:${AWS::AccountId}:/applications/${Id}/jobruns/*
                - Id: !If [CreatesSpark, !Ref SparkApplication, !Ref SparkApplicationId]

  VpcPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasVpc
    Properties:
      Description: Let Lambda attach a function to the VPC
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Lambda requires these on every resource.
          - Sid: AttachToVpc
            Effect: Allow
            Action:
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:AssignPrivateIpAddresses
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
          # The key is set only on calls from the function's own code, which needs none of them.
          - Sid: KeepThemFromTheCode
            Effect: Deny
            Action:
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:AssignPrivateIpAddresses
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
            Condition:
              "Null": {lambda:SourceFunctionArn: "false"}

  # Roles ------------------------------------------------------------------------------------------

  TickRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: lambda.amazonaws.com}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref StatePolicy
        - !Ref LogPolicy
      Policies:
        - PolicyName: tick
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: DriveExpansions
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt ExpandQueue.Arn

  ExpandRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: lambda.amazonaws.com}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref StatePolicy
        - !Ref LogPolicy
        - !Ref CatalogPolicy
        - !If [HasCatalogPolicy, !Ref CatalogPolicyArn, !Ref AWS::NoValue]
        - !If [HasVpc, !Ref VpcPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: expand
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: TakeExpansions
                Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
                Resource: !GetAtt ExpandQueue.Arn
              - Sid: KeepMalformedMessages
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetterQueue.Arn
              - Sid: EnqueueTasks
                Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt CronQueue.Arn, !GetAtt CommitQueue.Arn]

  CommitRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: lambda.amazonaws.com}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref StatePolicy
        - !Ref LogPolicy
      Policies:
        - PolicyName: commit
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: EnqueueTasks
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt CommitQueue.Arn
              - Sid: TakeGlueEvents
                Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt GlueEventQueue.Arn
              - Sid: KeepFailedEvents
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadEventQueue.Arn
              - !If
                - HasWebhook
                - Sid: ReadWebhookSecret
                  Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Ref WebhookSecret
                - !Ref AWS::NoValue

  DispatchRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: lambda.amazonaws.com}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref StatePolicy
        - !Ref LogPolicy
      Policies:
        - PolicyName: dispatch
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: TakeTasks
                Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
                Resource: [!GetAtt CronQueue.Arn, !GetAtt CommitQueue.Arn]
              - Sid: KeepMalformedMessages
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetterQueue.Arn
              - Sid: StartRuns
                Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt CronWorkQueue.Arn, !GetAtt CommitWorkQueue.Arn]

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: lambda.amazonaws.com}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref StatePolicy
        - !Ref LogPolicy
        - !Ref ClosePolicy
        - !Ref CatalogPolicy
        - !If [HasCatalogPolicy, !Ref CatalogPolicyArn, !Ref AWS::NoValue]
        - !Ref MaintainPolicy
        - !If [HasSpark, !Ref WatchJobsPolicy, !Ref AWS::NoValue]
        - !If [HasVpc, !Ref VpcPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # Undo and repair bring a file back as a copy of its old version. No role may delete a version.
              - Sid: ReadOldVersions
                Effect: Allow
                Action: [s3:ListBucketVersions, s3:GetObjectVersion]
                Resource: !Split
                  - ","
                  - !Sub
                    - arn:*:s3:::${Buckets},arn:*:s3:::${Objects}/*
                    - Buckets: !Join [",arn:*:s3:::", !Ref DataBuckets]
                      Objects: !Join ["/*,arn:*:s3:::", !Ref DataBuckets]
              - Sid: TakeRuns
                Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
                Resource: [!GetAtt CronWorkQueue.Arn, !GetAtt CommitWorkQueue.Arn]
              - Sid: KeepMalformedMessages
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetterQueue.Arn
              - !If
                - HasSpark
                - Sid: PublishJobFiles
                  Effect: Allow
                  Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload]
                  Resource: !Sub ${StateBucket.Arn}/jobs/*
                - !Ref AWS::NoValue
              - !If
                - HasSpark
                - Sid: SubmitJobs
                  Effect: Allow
                  Action: [emr-serverless:StartJobRun, emr-serverless:TagResource]
                  Resource:
                    - !Sub
                      - arn:${AWS::Partition}:emr-serverless:${AWS::Region}:${AWS::AccountId}:/applications/${Id}
                      - Id: !If [CreatesSpark, !Ref SparkApplication, !Ref SparkApplicationId]
                    - !Sub
                      - arn:${AWS::Partition}:emr-serverless:${AWS::Region}:${AWS::AccountId}:/applications/${Id}/jobruns/*
                      - Id: !If [CreatesSpark, !Ref SparkApplication, !Ref SparkApplicationId]
                - !Ref AWS::NoValue
              - !If
                - HasSpark
                - Sid: GiveJobsTheirRole
                  Effect: Allow
                  Action: iam:PassRole
                  Resource: !GetAtt SparkJobRole.Arn
                  Condition:
                    StringEquals: {iam:PassedToService: emr-serverless.amazonaws.com}
                - !Ref AWS::NoValue

  ReconcileRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: lambda.amazonaws.com}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref StatePolicy
        - !Ref LogPolicy
        - !Ref ClosePolicy
        - !If [HasSpark, !Ref WatchJobsPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: reconcile
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: EnqueueTasksAgain
                Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt CronQueue.Arn, !GetAtt CommitQueue.Arn]
              - Sid: StartWaitingRuns
                Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt CronWorkQueue.Arn, !GetAtt CommitWorkQueue.Arn]

  SettleRole:
    Type: AWS::IAM::Role
    Condition: HasSpark
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: lambda.amazonaws.com}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref StatePolicy
        - !Ref LogPolicy
        - !Ref ClosePolicy
        - !Ref WatchJobsPolicy
      Policies:
        - PolicyName: settle
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: StartWaitingRuns
                Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt CronWorkQueue.Arn, !GetAtt CommitWorkQueue.Arn]
              - Sid: KeepFailedEvents
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadEventQueue.Arn

  SparkJobRole:
    Type: AWS::IAM::Role
    Condition: HasSpark
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: emr-serverless.amazonaws.com}
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref StatePolicy
        - !Ref CatalogPolicy
        - !If [HasCatalogPolicy, !Ref CatalogPolicyArn, !Ref AWS::NoValue]
        - !Ref MaintainPolicy
      Policies:
        - PolicyName: sparkjob
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadJobFiles
                Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${StateBucket.Arn}/jobs/*
              - Sid: WriteJobLogs
                Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ${StateBucket.Arn}/logs/*

  # Alarms -----------------------------------------------------------------------------------------

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A queued message could not be read, or failed eight times. Look at the dead-letter queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  DeadEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A Glue or EMR event could not be handled. Look at the dead-event queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadEventQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  ParkedTablesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A table keeps failing, or a check found records missing, so its maintenance has stopped. Run icetender explain on it.
      Namespace: icetender
      MetricName: ParkedTables
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      # Each parked table is counted twice an hour.
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  SpentBudgetAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A resource group has spent its daily budget, and its work waits.
      Namespace: icetender
      MetricName: SpentBudgets
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  SilentTickAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The tick function has not succeeded for ten minutes, so crons and polls do not fire.
      Namespace: icetender
      MetricName: Ticks
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  SilentReconcileAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The reconcile function has not succeeded for ten minutes, so pending triggers do not start runs.
      Namespace: icetender
      MetricName: Reconciles
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  # A run that no worker has taken after an hour fails, and is tried again later.
  BacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A run has waited 45 minutes for a worker. Raise WorkerConcurrency, or spread the crons out.
      Metrics:
        - {Id: oldest, Expression: "MAX([crons, commits])"}
        - Id: crons
          ReturnData: false
          MetricStat:
            Stat: Maximum
            Period: 300
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{Name: QueueName, Value: !GetAtt CronWorkQueue.QueueName}]
        - Id: commits
          ReturnData: false
          MetricStat:
            Stat: Maximum
            Period: 300
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{Name: QueueName, Value: !GetAtt CommitWorkQueue.QueueName}]
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 2700
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  ListingFailuresAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A cron or a poll has not reached all of its tables for 15 minutes. Run icetender doctor.
      Namespace: icetender
      MetricName: ListingFailures
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  BadFilesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A compaction left out files that it could not rewrite. The reason of its step names one.
      Namespace: icetender
      MetricName: FilesSetAside
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 86400
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  ThrottledAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda has throttled the stack, or S3 its deletes, in three of the last six periods. Run icetender doctor to check the quota.
      Metrics:
        - {Id: throttled, Expression: "SUM([worker, dispatch, commit, deletes])"}
        - Id: worker
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 300
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref Worker}]}
        - Id: dispatch
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 300
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref Dispatch}]}
        - Id: commit
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 300
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref Commit}]}
        - Id: deletes
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 300
            Metric: {Namespace: icetender, MetricName: ThrottledSteps, Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]}
      EvaluationPeriods: 6
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  CloudWatchDashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Runs", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            ["icetender", "Runs", "Stack", "${AWS::StackName}"],
            ["icetender", "FailedRuns", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Cost of runs, USD", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            ["icetender", "CostUSD", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Needs attention", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            ["icetender", "ParkedTables", "Stack", "${AWS::StackName}"],
            ["icetender", "SpentBudgets", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Oldest message, seconds", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${ExpandQueue.QueueName}", {"label": "Expand"}],
            ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${CronQueue.QueueName}", {"label": "Cron"}],
            ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${CommitQueue.QueueName}", {"label": "Commit"}],
            ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${CronWorkQueue.QueueName}", {"label": "CronWork"}],
            ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${CommitWorkQueue.QueueName}", {"label": "CommitWork"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Function errors", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            ["AWS/Lambda", "Errors", "FunctionName", "${Tick}", {"label": "Tick"}],
            ["AWS/Lambda", "Errors", "FunctionName", "${Expand}", {"label": "Expand"}],
            ["AWS/Lambda", "Errors", "FunctionName", "${Commit}", {"label": "Commit"}],
            ["AWS/Lambda", "Errors", "FunctionName", "${Dispatch}", {"label": "Dispatch"}],
            ["AWS/Lambda", "Errors", "FunctionName", "${Worker}", {"label": "Worker"}],
            ["AWS/Lambda", "Errors", "FunctionName", "${Reconcile}", {"label": "Reconcile"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Workers at once", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Worker}"]]}},
          {"type": "log", "width": 24, "height": 8, "properties": {"title": "Errors", "region": "${AWS::Region}",
            "query": "SOURCE '${Logs}' | filter level = 'ERROR' | fields @timestamp, function, table, run, msg, error | sort @timestamp desc | limit 50"}}
        ]}

# The CLI reads these for --stack.
Outputs:
  WebhookUrl:
    Condition: HasWebhook
    Description: Append a catalog's name, and POST commit events to it
    Value: !Sub ${WebhookApi.ApiEndpoint}/v1/commits/
  WebhookSecret:
    Condition: HasWebhook
    Description: The secret that signs the webhook's requests
    Value: !Ref WebhookSecret
  LogGroup:
    Value: !Ref Logs
  Format:
    Value: "1"
  StackName:
    Value: !Ref AWS::StackName
  Account:
    Value: !Ref AWS::AccountId
  StateTable:
    Value: !Ref StateTable
  StateBucket:
    Value: !Ref StateBucket
  ExpandQueue:
    Value: !Ref ExpandQueue
  CronQueue:
    Value: !Ref CronQueue
  CommitQueue:
    Value: !Ref CommitQueue
  CronWorkQueue:
    Value: !Ref CronWorkQueue
  CommitWorkQueue:
    Value: !Ref CommitWorkQueue
  DeadLetterQueue:
    Value: !Ref DeadLetterQueue
  DeadEventQueue:
    Value: !Ref DeadEventQueue
  EventBus:
    Value: !Ref EventBusName
  SecretPrefix:
    Value: !Ref SecretPrefix
  DataRole:
    Condition: HasDataRole
    Value: !Ref DataRoleArn
  CatalogPolicy:
    Condition: HasCatalogPolicy
    Value: !Ref CatalogPolicyArn
  NativeMaxMiB:
    Value: !Ref NativeMaxMiB
  SparkApplication:
    Condition: HasSpark
    Value: !If [CreatesSpark, !Ref SparkApplication, !Ref SparkApplicationId]
  SparkJobRole:
    Condition: HasSpark
    Value: !GetAtt SparkJobRole.Arn
  ExpandRole:
    Description: The role that lists catalogs. A data role, a key or Lake Formation has to trust it.
    Value: !GetAtt ExpandRole.Arn
  WorkerRole:
    Description: The role that maintains tables. A data role, a key, a bucket or Lake Formation has to trust it.
    Value: !GetAtt WorkerRole.Arn
  DataBuckets:
    Value: !Join [",", !Ref DataBuckets]
  GlueDatabases:
    Value: !Join [",", !Ref GlueDatabases]
  WorkerConcurrency:
    Value: !Ref WorkerConcurrency
  SparkInVpc:
    Value: !If [HasSparkVpc, "true", "false"]
  SparkMaxJobs:
    Value: !Ref SparkMaxJobs
  SparkMaxVcpus:
    Value: !Ref SparkMaxVcpus
