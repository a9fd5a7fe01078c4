package event_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"icetender/internal/control/event"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

func TestABatchRecordsEachTableOnceAndFailsOnlyItsOwnEvents(t *testing.T) {
	errDown := errors.New("the store is down")
	var recorded []string
	receiver := &event.Receiver{
		Home: event.Origin{Account: "111122223333", Region: "us-east-1"},
		Config: func(context.Context) (*policy.Config, error) {
			return &policy.Config{Catalogs: map[string]policy.Catalog{"lake": {Name: "lake", Kind: policy.Glue}}}, nil
		},
		Commit: func(_ context.Context, table name.Table) error {
			if recorded = append(recorded, table.String()); table.Name == "b" {
				return errDown
			}
			return nil
		},
	}
	of := func(table string) string {
		return fmt.Sprintf(`{"source": "aws.glue", "account": "111122223333", "region": "us-east-1", "detail-type": "Glue Data Catalog Table State Change",
			"detail": {"typeOfChange": "UpdateTable", "databaseName": "db", "tableName": %q}}`, table)
	}
	errs, err := receiver.ReceiveBatch(t.Context(), 1, []string{of("a"), of("b"), "{", of("a"), of("b")})
	if err != nil || !slices.Equal(recorded, []string{"lake.db.a", "lake.db.b"}) {
		t.Fatalf("recorded %v: %v", recorded, err)
	}
	for i, want := range []error{nil, errDown, event.ErrUnreadable, nil, errDown} {
		if !errors.Is(errs[i], want) {
			t.Errorf("event %d: got %v, want %v", i, errs[i], want)
		}
	}
}
