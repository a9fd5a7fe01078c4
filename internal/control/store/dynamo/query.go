package dynamo

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"icetender/internal/control/store"
)

// batchKeys is the most that one BatchGetItem takes.
const batchKeys = 100

// List implements store.Store.
func (s *Store) List(ctx context.Context, r store.Range) ([]store.Item, error) {
	rows, err := s.query(ctx, dynamodb.QueryInput{ConsistentRead: aws.Bool(true)}, attrPartition, attrSort, r)
	if err != nil {
		return nil, err
	}
	return decodeAll(rows)
}

// Lookup implements store.Store. The index holds keys alone, so the items come from the table,
// as they are now. Those that have left the range since are dropped.
func (s *Store) Lookup(ctx context.Context, r store.Range) ([]store.Item, error) {
	for asked := r; ; asked.Limit *= 2 {
		keys, more, err := s.candidates(ctx, asked)
		if err != nil {
			return nil, err
		}
		items, err := s.getAll(ctx, keys)
		if err != nil {
			return nil, err
		}
		items = slices.DeleteFunc(items, func(item store.Item) bool { return item.Index != r.In || !within(item.Rank, r) })
		if !more || len(items) >= r.Limit {
			return first(items, r), nil
		}
	}
}

// candidates merges the keys from all shards of an index, and reports whether the limit may have left some out.
func (s *Store) candidates(ctx context.Context, r store.Range) (keys []store.Key, more bool, err error) {
	var found [shards][]attributes
	group, ctx := errgroup.WithContext(ctx)
	for shard := range uint32(shards) {
		group.Go(func() (err error) {
			part := r
			part.In = shardName(r.In, shard)
			found[shard], err = s.query(ctx, dynamodb.QueryInput{IndexName: aws.String(indexName)}, attrShard, attrRank, part)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, false, err
	}
	var entries []store.Item
	for _, row := range slices.Concat(found[:]...) {
		entries = append(entries, store.Item{Key: decodeKey(row), Rank: text(row, attrRank)})
	}
	// An item whose rank moved between two pages is listed twice.
	seen := map[store.Key]bool{}
	for _, entry := range first(entries, r) {
		if !seen[entry.Key] {
			seen[entry.Key], keys = true, append(keys, entry.Key)
		}
	}
	return keys, r.Limit > 0 && len(entries) >= r.Limit, nil
}

// first orders items by rank and applies the range's direction and limit.
func first(items []store.Item, r store.Range) []store.Item {
	slices.SortFunc(items, func(a, b store.Item) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Sort, b.Sort))
	})
	if r.Descending {
		slices.Reverse(items)
	}
	if r.Limit > 0 {
		items = items[:min(r.Limit, len(items))]
	}
	return items
}

func within(value string, r store.Range) bool {
	return value >= r.From && (r.To == "" || value < r.To)
}

func (s *Store) query(ctx context.Context, in dynamodb.QueryInput, hash, order string, r store.Range) ([]attributes, error) {
	if r.To != "" && r.From >= r.To {
		return nil, nil
	}
	// A bound such as prefix+"\xff" cannot be sent, so the last code point stands in for it.
	bound := func(b string) types.AttributeValue { return str(lead + strings.ToValidUTF8(b, "\U0010FFFF")) }
	in.TableName, in.ScanIndexForward = s.table, aws.Bool(!r.Descending)
	in.KeyConditionExpression = aws.String(hash + " = :in AND " + order + " >= :from")
	in.ExpressionAttributeValues = attributes{":in": str(r.In), ":from": bound(r.From)}
	if r.To != "" {
		in.KeyConditionExpression = aws.String(hash + " = :in AND " + order + " BETWEEN :from AND :to")
		in.ExpressionAttributeValues[":to"] = bound(r.To)
	}
	var rows []attributes
	for {
		if r.Limit > 0 {
			in.Limit = aws.Int32(int32(min(r.Limit-len(rows), 1<<20)))
		}
		out, err := s.client.Query(ctx, &in)
		if err != nil {
			return nil, s.failed("listing", err)
		}
		for _, row := range out.Items {
			// BETWEEN includes its upper end.
			if within(strings.TrimPrefix(text(row, order), lead), r) {
				rows = append(rows, row)
			}
		}
		if len(out.LastEvaluatedKey) == 0 || r.Limit > 0 && len(rows) >= r.Limit {
			return rows, nil
		}
		in.ExclusiveStartKey = out.LastEvaluatedKey
	}
}

// getAll reads the items that exist, in no order.
func (s *Store) getAll(ctx context.Context, keys []store.Key) ([]store.Item, error) {
	batches := slices.Collect(slices.Chunk(keys, batchKeys))
	found := make([][]attributes, len(batches))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, batch := range batches {
		group.Go(func() (err error) {
			found[i], err = s.getBatch(ctx, batch)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, s.failed("reading", err)
	}
	return decodeAll(slices.Concat(found...))
}

func (s *Store) getBatch(ctx context.Context, keys []store.Key) ([]attributes, error) {
	var wanted, rows []attributes
	for _, key := range keys {
		wanted = append(wanted, encodeKey(key))
	}
	for try := 1; try <= tries; try++ {
		out, err := s.client.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{
			RequestItems: map[string]types.KeysAndAttributes{*s.table: {Keys: wanted, ConsistentRead: aws.Bool(true)}},
		})
		if err != nil {
			return nil, err
		}
		rows = append(rows, out.Responses[*s.table]...)
		if wanted = out.UnprocessedKeys[*s.table].Keys; len(wanted) == 0 {
			return rows, nil
		}
		if err := retries.Wait(ctx, try); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("DynamoDB keeps leaving keys unread: the table is throttled")
}

func decodeAll(rows []attributes) ([]store.Item, error) {
	items := make([]store.Item, len(rows))
	for i, row := range rows {
		var err error
		if items[i], err = decode(row); err != nil {
			return nil, err
		}
	}
	return items, nil
}
