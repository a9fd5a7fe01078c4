package emulator

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"icetender/localstack/cfn"
	"icetender/localstack/iam"
)

// resource is one that is being created, with its properties evaluated.
type resource struct {
	id string
	// name is as CloudFormation would generate it.
	name       string
	properties map[string]any
}

// creator makes a resource. It returns its attributes, and under "" what Ref gives.
type creator func(*Stack, context.Context, resource) (map[string]string, error)

var creators = map[string]creator{
	"AWS::DynamoDB::Table":            (*Stack).createTable,
	"AWS::S3::Bucket":                 (*Stack).createBucket,
	"AWS::SQS::Queue":                 (*Stack).createQueue,
	"AWS::SQS::QueuePolicy":           (*Stack).createQueuePolicy,
	"AWS::SecretsManager::Secret":     (*Stack).createSecret,
	"AWS::IAM::ManagedPolicy":         (*Stack).createPolicy,
	"AWS::IAM::Role":                  (*Stack).createRole,
	"AWS::Serverless::Function":       (*Stack).createFunction,
	"AWS::Lambda::Permission":         (*Stack).createPermission,
	"AWS::Events::Rule":               (*Stack).createRule,
	"AWS::ApiGatewayV2::Api":          (*Stack).createAPI,
	"AWS::ApiGatewayV2::Integration":  (*Stack).createIntegration,
	"AWS::ApiGatewayV2::Route":        (*Stack).createRoute,
	"AWS::EMRServerless::Application": (*Stack).createApplication,

	"AWS::ApiGatewayV2::Stage":   (*Stack).onlyName,
	"AWS::CloudWatch::Alarm":     (*Stack).onlyName,
	"AWS::CloudWatch::Dashboard": (*Stack).onlyName,
	"AWS::Logs::LogGroup":        (*Stack).onlyName,
	"AWS::S3::BucketPolicy":      (*Stack).onlyName,
}

func (s *Stack) create(ctx context.Context, template *cfn.Template) error {
	identity, err := sts.NewFromConfig(s.AWS(Admin)).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return err
	}
	s.Account = aws.ToString(identity.Account)
	s.scope, err = template.Bind(s.options.Parameters, map[string]string{
		"AWS::StackName": s.Name, "AWS::StackId": s.arn("cloudformation", "stack/"+s.Name+"/"+strings.ToLower(rand.Text())), "AWS::AccountId": s.Account, "AWS::Region": Region, "AWS::Partition": "aws",
	})
	if err != nil {
		return err
	}
	// Each round creates the resources whose references exist by then.
	for waiting := slices.Sorted(maps.Keys(template.Resources)); len(waiting) > 0; {
		var later []string
		var why error
		for _, id := range waiting {
			if err := s.createOne(ctx, id, template.Resources[id]); errors.Is(err, cfn.ErrNotYet) {
				later, why = append(later, id), fmt.Errorf("%s needs %w", id, err)
			} else if err != nil {
				return fmt.Errorf("%s: %w", id, err)
			}
		}
		if len(later) == len(waiting) {
			return why
		}
		waiting = later
	}
	for key, output := range template.Outputs {
		wanted, err := s.scope.Holds(output.Condition)
		if wanted {
			var value any
			value, err = s.scope.Evaluate(output.Value)
			s.Outputs[key] = fmt.Sprint(value)
		}
		if err != nil {
			return fmt.Errorf("output %s: %w", key, err)
		}
	}
	return nil
}

func (s *Stack) createOne(ctx context.Context, id string, declared cfn.Resource) error {
	if wanted, err := s.scope.Holds(declared.Condition); !wanted {
		return err
	}
	if _, made := s.scope.Values[declared.DependsOn]; declared.DependsOn != "" && !made {
		return fmt.Errorf("%s, %w", declared.DependsOn, cfn.ErrNotYet)
	}
	create, ok := creators[declared.Type]
	if !ok {
		return fmt.Errorf("the emulator does not know %s", declared.Type)
	}
	properties, err := s.scope.Evaluate(declared.Properties)
	if err != nil {
		return err
	}
	attributes, err := create(s, ctx, resource{id, s.Name + "-" + id + "-" + rand.Text()[:12], properties.(map[string]any)})
	for attribute, value := range attributes {
		s.scope.Values[strings.TrimSuffix(id+"."+attribute, ".")] = value
	}
	return err
}

func (s *Stack) arn(service, resource string) string {
	return strings.Join([]string{"arn:aws", service, Region, s.Account, resource}, ":")
}

// logical is the id of the resource that has an ARN.
func (s *Stack) logical(arn string) string {
	for key, value := range s.scope.Values {
		if id, ok := strings.CutSuffix(key, ".Arn"); ok && value == any(arn) {
			return id
		}
	}
	return ""
}

func (s *Stack) onlyName(_ context.Context, r resource) (map[string]string, error) {
	return map[string]string{"": r.name, "Arn": s.arn("emulator", r.name)}, nil
}

func (s *Stack) createApplication(context.Context, resource) (map[string]string, error) {
	id := "00" + strings.ToLower(rand.Text()[:14])
	return map[string]string{"": id, "Arn": s.arn("emr-serverless", "/applications/"+id)}, nil
}

func (s *Stack) createTable(ctx context.Context, r resource) (map[string]string, error) {
	var in dynamodb.CreateTableInput
	if err := cfn.Decode(r.properties, &in); err != nil {
		return nil, err
	}
	in.TableName, in.SSESpecification = &r.name, nil
	_, err := dynamodb.NewFromConfig(s.AWS(Admin)).CreateTable(ctx, &in)
	return map[string]string{"": r.name, "Arn": s.arn("dynamodb", "table/"+r.name)}, err
}

func (s *Stack) createBucket(ctx context.Context, r resource) (map[string]string, error) {
	name := strings.ToLower(r.name)
	return map[string]string{"": name, "Arn": "arn:aws:s3:::" + name}, s.CreateBucket(ctx, name)
}

// CreateBucket makes a bucket outside the template, such as one for data.
func (s *Stack) CreateBucket(ctx context.Context, name string) error {
	_, err := s3.NewFromConfig(s.AWS(Admin)).CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name})
	return err
}

func (s *Stack) createQueue(ctx context.Context, r resource) (map[string]string, error) {
	attributes := map[string]string{}
	for key, value := range r.properties {
		text, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		attributes[key] = strings.Trim(string(text), `"`)
	}
	if attributes["FifoQueue"] == "true" {
		r.name += ".fifo"
	}
	out, err := sqs.NewFromConfig(s.AWS(Admin)).CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: &r.name, Attributes: attributes})
	if err != nil {
		return nil, err
	}
	s.front.queues.add(r.name, attributes["DeduplicationScope"] == "messageGroup")
	return map[string]string{"": *out.QueueUrl, "Arn": s.arn("sqs", r.name), "QueueName": r.name, "VisibilityTimeout": attributes["VisibilityTimeout"]}, nil
}

func (s *Stack) createSecret(ctx context.Context, r resource) (map[string]string, error) {
	value := (rand.Text() + rand.Text())[:48]
	out, err := secretsmanager.NewFromConfig(s.AWS(Admin)).CreateSecret(ctx, &secretsmanager.CreateSecretInput{Name: &r.name, SecretString: &value})
	if err != nil {
		return nil, err
	}
	return map[string]string{"": *out.ARN, "SecretString": value}, nil
}

func (s *Stack) createPolicy(_ context.Context, r resource) (map[string]string, error) {
	arn := "arn:aws:iam::" + s.Account + ":policy/" + r.name
	var policy iam.Policy
	err := cfn.Decode(r.properties["PolicyDocument"], &policy)
	s.front.guard.define(arn, policy)
	return map[string]string{"": arn}, err
}

func (s *Stack) createRole(_ context.Context, r resource) (map[string]string, error) {
	var role struct {
		ManagedPolicyArns []string
		Policies          []struct{ PolicyDocument iam.Policy }
	}
	err := cfn.Decode(r.properties, &role)
	var all iam.Policy
	for _, arn := range role.ManagedPolicyArns {
		all.Statement = append(all.Statement, s.Policy(arn).Statement...)
	}
	for _, inline := range role.Policies {
		all.Statement = append(all.Statement, inline.PolicyDocument.Statement...)
	}
	s.front.guard.define(r.id, all)
	return map[string]string{"": r.name, "Arn": "arn:aws:iam::" + s.Account + ":role/" + r.name}, err
}
