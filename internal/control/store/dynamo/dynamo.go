// Package dynamo is the store for a stack. It keeps its items in one DynamoDB table, which has one sparse, keys-only
// index.
package dynamo

import (
	"context"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"icetender/internal/control/store"
)

// The table's layout, which template.yaml repeats. All of it is a stored format.
const (
	// An item of the second format has a packed body.
	plainFormat, packedFormat = "1", "2"

	attrPartition = "pk"
	attrSort      = "sk"
	attrShard     = "ix"
	attrRank      = "rk"
	attrVersion   = "ver"
	attrBody      = "body"
	attrExpires   = "expires"
	attrFormat    = "fmt"

	indexName = "ranked"
	// shards spreads an index over partitions, each of which takes 1,000 writes a second.
	shards = 4
	// lead starts every sort key and rank, since DynamoDB refuses an empty one.
	lead = "#"
)

type attributes = map[string]types.AttributeValue

// Store is a store.Store. Its time is DynamoDB's.
type Store struct {
	client *dynamodb.Client
	table  *string
	clock  clock
}

// answerTimeout bounds one try of a call. It is a variable so that a test need not wait as long.
var answerTimeout = 10 * time.Second

// New uses a table that is laid out as in template.yaml.
func New(cfg aws.Config, table string) *Store {
	s := &Store{table: &table}
	s.client = dynamodb.NewFromConfig(cfg, func(o *dynamodb.Options) {
		o.APIOptions = append(o.APIOptions, s.watchAttempts)
		// The SDK would wait for ever, and one hung heartbeat would cost its run the lease.
		if client, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
			o.HTTPClient = client.WithTimeout(answerTimeout)
		}
	})
	return s
}

// Now implements store.Store.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	if now, ok := s.clock.read(time.Now()); ok {
		return now, nil
	}
	if _, err := s.Get(ctx, store.Key{Partition: "clock"}); err != nil {
		return time.Time{}, err
	}
	if now, ok := s.clock.read(time.Now()); ok {
		return now, nil
	}
	return time.Time{}, fmt.Errorf("reading the time from DynamoDB table %s: the answer has no Date header", *s.table)
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key store.Key) (store.Item, error) {
	if err := store.CheckKey(key); err != nil {
		return store.Item{}, err
	}
	out, err := s.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: s.table, Key: encodeKey(key), ConsistentRead: aws.Bool(true)})
	if err != nil {
		return store.Item{}, s.failed("reading", err)
	}
	if len(out.Item) == 0 {
		return store.Item{Key: key}, nil
	}
	return decode(out.Item)
}

func (s *Store) failed(doing string, err error) error {
	return fmt.Errorf("%s DynamoDB table %s: %w", doing, *s.table, err)
}

func str(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func text(a attributes, name string) string {
	switch v := a[name].(type) {
	case *types.AttributeValueMemberS:
		return v.Value
	case *types.AttributeValueMemberN:
		return v.Value
	}
	return ""
}

func shardName(index string, shard uint32) string { return fmt.Sprintf("%d#%s", shard, index) }

func encodeKey(key store.Key) attributes {
	return attributes{attrPartition: str(key.Partition), attrSort: str(lead + key.Sort)}
}

func decodeKey(a attributes) store.Key {
	return store.Key{Partition: text(a, attrPartition), Sort: strings.TrimPrefix(text(a, attrSort), lead)}
}

func encode(item store.Item, version string) attributes {
	a := encodeKey(item.Key)
	format, body := plainFormat, item.Body
	if packed := pack(body); packed != nil {
		format, body = packedFormat, packed
	}
	a[attrFormat] = &types.AttributeValueMemberN{Value: format}
	a[attrVersion] = str(version)
	if len(body) > 0 {
		a[attrBody] = &types.AttributeValueMemberB{Value: body}
	}
	if item.Index != "" {
		hash := fnv.New32a()
		_, _ = hash.Write([]byte(item.Partition + item.Sort))
		a[attrShard] = str(shardName(item.Index, hash.Sum32()>>16%shards))
		a[attrRank] = str(lead + item.Rank)
	}
	if !item.Expires.IsZero() {
		a[attrExpires] = &types.AttributeValueMemberN{Value: strconv.FormatInt(store.ExpirySeconds(item.Expires), 10)}
	}
	return a
}

func decode(a attributes) (store.Item, error) {
	item := store.Item{Key: decodeKey(a), Version: text(a, attrVersion), Rank: strings.TrimPrefix(text(a, attrRank), lead)}
	format := text(a, attrFormat)
	if format != plainFormat && format != packedFormat {
		return store.Item{}, fmt.Errorf("record %q has format %q and this build reads formats up to %s: upgrade icetender", item.Key, format, packedFormat)
	}
	_, item.Index, _ = strings.Cut(text(a, attrShard), "#")
	if body, ok := a[attrBody].(*types.AttributeValueMemberB); ok {
		item.Body = body.Value
	}
	if format == packedFormat {
		var err error
		if item.Body, err = unpack(item.Body); err != nil {
			return store.Item{}, fmt.Errorf("record %q: %w", item.Key, err)
		}
	}
	if expires := text(a, attrExpires); expires != "" {
		seconds, err := strconv.ParseInt(expires, 10, 64)
		if err != nil {
			return store.Item{}, fmt.Errorf("record %q: %w", item.Key, err)
		}
		item.Expires = time.Unix(seconds, 0).UTC()
	}
	return item, nil
}
