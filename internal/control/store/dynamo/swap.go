package dynamo

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"icetender/internal/backoff"
	"icetender/internal/control/store"
)

// tries limits the retries of two things that the SDK does not retry: a conflict with another transaction, and keys
// that a batch left unread.
const tries = 10

var errUnknown = errors.New("DynamoDB's answer was lost and the record has changed since, so the write may or may not have been applied")

// A swap is one call of Swap, across all of its attempts.
type swap struct {
	// Each write has its Next, so that an attempt can recognise an earlier one's work.
	writes []store.Write
	// doubtful is set once an attempt may have been applied although no answer said so.
	doubtful bool
}

type swapKey struct{}

// watchAttempts sees each HTTP attempt, the SDK's own retries too.
func (s *Store) watchAttempts(stack *middleware.Stack) error {
	watch := func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
		sent := time.Now()
		out, metadata, err := next.HandleDeserialize(ctx, in)
		status := 0
		if answer, ok := out.RawResponse.(*smithyhttp.Response); ok && answer.Response != nil {
			status = answer.StatusCode
			if date, err := http.ParseTime(answer.Header.Get("Date")); err == nil {
				s.clock.observe(date, sent, time.Now())
			}
		}
		// Only a 4xx says for certain that nothing was written. A 200 can still fail to decode.
		if call, ok := ctx.Value(swapKey{}).(*swap); ok && status/100 != 4 {
			call.doubtful = true
		}
		return out, metadata, err
	}
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("icetender.watchAttempts", watch), middleware.After)
}

// Swap implements store.Store.
func (s *Store) Swap(ctx context.Context, writes ...store.Write) error {
	if err := store.CheckWrites(writes); err != nil || len(writes) == 0 {
		return err
	}
	call := &swap{writes: slices.Clone(writes)}
	for i, w := range writes {
		call.writes[i].Next = cmp.Or(w.Next, rand.Text())
	}
	for try := 1; ; try++ {
		err := s.send(context.WithValue(ctx, swapKey{}, call), call)
		refused, contended := classify(err)
		switch {
		case err == nil:
			return nil
		case refused && call.doubtful:
			return s.recognise(ctx, call)
		case refused:
			return store.ErrConflict
		case !contended || try == tries:
			return s.failed("writing", err)
		}
		if err := retries.Wait(ctx, try); err != nil {
			return s.failed("writing", err)
		}
	}
}

func (s *Store) send(ctx context.Context, call *swap) error {
	items := make([]types.TransactWriteItem, len(call.writes))
	for i, w := range call.writes {
		condition, values := aws.String("attribute_not_exists("+attrPartition+")"), attributes(nil)
		if w.Blind {
			condition = nil
		} else if w.Version != "" {
			condition, values = aws.String(attrVersion+" = :read"), attributes{":read": str(w.Version)}
		}
		if w.Delete {
			items[i].Delete = &types.Delete{TableName: s.table, Key: encodeKey(w.Key), ConditionExpression: condition, ExpressionAttributeValues: values}
		} else {
			items[i].Put = &types.Put{TableName: s.table, Item: encode(w.Item, w.Next), ConditionExpression: condition, ExpressionAttributeValues: values}
		}
	}
	// A transaction costs double, so a single write goes without one.
	var err error
	switch put, remove := items[0].Put, items[0].Delete; {
	case len(items) > 1:
		_, err = s.client.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: items})
	case put != nil:
		_, err = s.client.PutItem(ctx, &dynamodb.PutItemInput{
			TableName: s.table, Item: put.Item,
			ConditionExpression: put.ConditionExpression, ExpressionAttributeValues: put.ExpressionAttributeValues,
		})
	default:
		_, err = s.client.DeleteItem(ctx, &dynamodb.DeleteItemInput{
			TableName: s.table, Key: remove.Key,
			ConditionExpression: remove.ConditionExpression, ExpressionAttributeValues: remove.ExpressionAttributeValues,
		})
	}
	return err
}

// classify tells a failed condition from contention, which says nothing of the records' versions.
func classify(err error) (refused, contended bool) {
	if cancelled, ok := errors.AsType[*types.TransactionCanceledException](err); ok {
		for _, reason := range cancelled.CancellationReasons {
			switch aws.ToString(reason.Code) {
			case "ConditionalCheckFailed":
				refused = true
			case "TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded":
				contended = true
			}
		}
		return refused, contended
	}
	_, refused = errors.AsType[*types.ConditionalCheckFailedException](err)
	_, contended = errors.AsType[*types.TransactionConflictException](err)
	return refused, contended
}

// recognise finds out whether a doubtful attempt was applied, when a later attempt has failed its condition. The writes
// are atomic, so one item is enough to tell: either it has this swap's version, or it still has the version that was
// read. An absent item proves nothing, because it may have been written and deleted again, whereas a version is never
// reused.
func (s *Store) recognise(ctx context.Context, call *swap) error {
	for _, w := range call.writes {
		item, err := s.Get(ctx, w.Key)
		switch {
		case err != nil:
			return err
		case item.Version == w.Next:
			return nil
		case item.Version != "" && item.Version == w.Version:
			return store.ErrConflict
		}
	}
	return s.failed("writing", errUnknown)
}

var retries = backoff.Policy{First: 20 * time.Millisecond, Most: time.Second}
