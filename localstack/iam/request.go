package iam

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
)

// Call is a signed request. The signature itself is not checked: the key only says who calls.
type Call struct {
	Key, Region, Service string
	// Operation is set for the services that name it in X-Amz-Target.
	Operation string
	Account   string
	Request   *http.Request
	Body      []byte
}

var credential = regexp.MustCompile(`Credential=([^/]+)/\d+/([^/]+)/([^/]+)/aws4_request`)

// Identify reads who calls which service. Those fields are empty for an unsigned request.
func Identify(r *http.Request, body []byte, account string) Call {
	c := Call{Account: account, Request: r, Body: body}
	if m := credential.FindStringSubmatch(r.Header.Get("Authorization")); m != nil {
		c.Key, c.Region, c.Service = m[1], m[2], m[3]
	}
	_, c.Operation, _ = strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	return c
}

// fields are those of any JSON request that decide its resources.
type fields struct {
	TableName, IndexName string
	RequestItems         map[string]json.RawMessage
	TransactItems        []map[string]struct{ TableName string }
	QueueURL             string
	SecretID             string
	Entries              []struct{ EventBusName, Source string }
	CatalogID            string
	DatabaseName, Name   string
	TableInput           struct{ Name string }
	ExecutionRoleArn     string
	Tags                 map[string]string
}

// Needs is what AWS would authorize the call against, by the Service Authorization Reference.
// A call that is not known here needs an action that no policy names.
func (c Call) Needs() []Need {
	var f fields
	_ = json.Unmarshal(c.Body, &f) // Not every body is JSON.
	var needs []Need
	switch c.Service {
	case "s3":
		needs = c.s3()
	case "dynamodb":
		needs = c.dynamoDB(f)
	case "glue":
		needs = c.glue(f)
	case "emr-serverless":
		needs = c.emr(f)
	case "sqs":
		needs = []Need{c.need(strings.TrimSuffix(c.Operation, "Batch"), path.Base(f.QueueURL))}
	case "secretsmanager":
		need := c.need(c.Operation, "secret:"+f.SecretID+"-AbCdEf")
		if strings.HasPrefix(f.SecretID, "arn:") {
			need.Resource = f.SecretID
		}
		needs = []Need{need}
	case "events":
		for _, entry := range f.Entries {
			need := c.need(c.Operation, "event-bus/"+cmp.Or(entry.EventBusName, "default"))
			need.Context = map[string]string{"events:source": entry.Source}
			needs = append(needs, need)
		}
	case "cloudformation":
		form, _ := url.ParseQuery(string(c.Body))
		needs = []Need{c.need(form.Get("Action"), "stack/"+form.Get("StackName")+"/id")}
	case "sts":
		form, _ := url.ParseQuery(string(c.Body))
		if form.Get("Action") == "GetCallerIdentity" {
			return nil
		}
		needs = []Need{{Action: "sts:" + form.Get("Action"), Resource: form.Get("RoleArn")}}
	}
	if len(needs) == 0 {
		return []Need{{Action: c.Service + ":Unknown" + c.Operation, Resource: c.Request.Method + " " + c.Request.URL.RequestURI()}}
	}
	return needs
}

func (c Call) need(action, resource string) Need {
	return Need{Action: c.Service + ":" + action, Resource: strings.Join([]string{"arn:aws", c.Service, c.Region, c.Account, resource}, ":")}
}

func (c Call) dynamoDB(f fields) (needs []Need) {
	for _, item := range f.TransactItems {
		for kind, on := range item {
			needs = append(needs, c.need(kind+"Item", "table/"+on.TableName))
		}
	}
	for table := range f.RequestItems {
		needs = append(needs, c.need(c.Operation, "table/"+table))
	}
	if f.IndexName != "" {
		f.TableName += "/index/" + f.IndexName
	}
	if f.TableName != "" {
		needs = append(needs, c.need(c.Operation, "table/"+f.TableName))
	}
	return needs
}

// glue authorizes a call on its resource and on each of that resource's ancestors.
func (c Call) glue(f fields) []Need {
	c.Account = cmp.Or(f.CatalogID, c.Account)
	needs := []Need{c.need(c.Operation, "catalog")}
	if f.DatabaseName == "" && f.Name != "" {
		return append(needs, c.need(c.Operation, "database/"+f.Name))
	}
	if f.DatabaseName != "" {
		table := cmp.Or(f.Name, f.TableInput.Name, "*")
		needs = append(needs, c.need(c.Operation, "database/"+f.DatabaseName), c.need(c.Operation, "table/"+f.DatabaseName+"/"+table))
	}
	return needs
}

func (c Call) emr(f fields) []Need {
	resource := c.Request.URL.Path
	application, all := strings.CutSuffix(resource, "/jobruns")
	switch method := c.Request.Method; {
	case all && method == http.MethodPost:
		pass := Need{Action: "iam:PassRole", Resource: f.ExecutionRoleArn, Context: map[string]string{"iam:PassedToService": "emr-serverless.amazonaws.com"}}
		needs := []Need{c.need("StartJobRun", application), pass}
		if len(f.Tags) > 0 {
			needs = append(needs, c.need("TagResource", application), c.need("TagResource", resource+"/new"))
		}
		return needs
	case all && method == http.MethodGet:
		return []Need{c.need("ListJobRuns", application)}
	case path.Base(path.Dir(resource)) != "jobruns":
	case method == http.MethodGet:
		return []Need{c.need("GetJobRun", resource)}
	case method == http.MethodDelete:
		return []Need{c.need("CancelJobRun", resource)}
	}
	return nil
}

// s3 reads path-style requests, which the SDK sends to an endpoint that is an IP address.
func (c Call) s3() (needs []Need) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(c.Request.URL.Path, "/"), "/")
	on := func(action, key string) []Need {
		return []Need{{Action: "s3:" + action, Resource: strings.TrimSuffix("arn:aws:s3:::"+bucket+"/"+key, "/")}}
	}
	query, method := c.Request.URL.Query(), c.Request.Method
	reads := method == http.MethodGet || method == http.MethodHead
	switch {
	case query.Has("acl"), query.Has("tagging"):
	case c.Request.Header.Get("X-Amz-Copy-Source") != "":
		return append(on("PutObject", key), copySource(c.Request)...)
	case query.Has("versionId") && reads:
		return on("GetObjectVersion", key)
	case query.Has("versionId"):
	case key == "" && reads && query.Has("versioning"):
		return on("GetBucketVersioning", "")
	case key == "" && reads && query.Has("lifecycle"):
		return on("GetLifecycleConfiguration", "")
	case key == "" && reads && query.Has("versions"):
		return on("ListBucketVersions", "")
	case query.Has("delete"):
		var batch struct{ Object []struct{ Key string } }
		_ = xml.Unmarshal(c.Body, &batch) // An unreadable batch is an unknown call.
		for _, object := range batch.Object {
			needs = append(needs, on("DeleteObject", object.Key)...)
		}
	case key == "" && query.Has("location"):
		return on("GetBucketLocation", "")
	case key == "" && reads && (len(query) == 0 || query.Has("list-type") || query.Has("prefix")):
		return on("ListBucket", "")
	case key == "":
	case query.Has("uploadId") && reads:
		return on("ListMultipartUploadParts", key)
	case query.Has("uploadId") && method == http.MethodDelete:
		return on("AbortMultipartUpload", key)
	case reads:
		return on("GetObject", key)
	case method == http.MethodDelete:
		return on("DeleteObject", key)
	default:
		return on("PutObject", key)
	}
	return needs
}

// copySource is what a copy needs of the object that it reads. Unless it replaces the tags, it copies them too.
func copySource(r *http.Request) []Need {
	escaped, version, _ := strings.Cut(r.Header.Get("X-Amz-Copy-Source"), "?versionId=")
	source, _ := url.PathUnescape(strings.TrimPrefix(escaped, "/"))
	needs := []Need{{Action: "s3:GetObject", Resource: "arn:aws:s3:::" + source}}
	if version != "" {
		needs[0].Action = "s3:GetObjectVersion"
	}
	if !r.URL.Query().Has("uploadId") && r.Header.Get("X-Amz-Tagging-Directive") != "REPLACE" {
		needs = append(needs, Need{Action: needs[0].Action + "Tagging", Resource: needs[0].Resource})
	}
	return needs
}
