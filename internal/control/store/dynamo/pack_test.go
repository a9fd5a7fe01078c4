package dynamo

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"icetender/internal/control/store"
)

func TestTheDictionaryNeverChanges(t *testing.T) {
	if got := fmt.Sprintf("%.8x", sha256.Sum256(dictionary)); got != "ebab740d5734f58b" {
		t.Errorf("its hash is %s, so stored items can no longer be read", got)
	}
}

func TestItemsOfBothFormatsAreRead(t *testing.T) {
	long := strings.Repeat(`{"policy":"compact","path":"commit"}`, 40)
	first := attributes{attrFormat: &types.AttributeValueMemberN{Value: "1"}, attrBody: &types.AttributeValueMemberB{Value: []byte(long)}}
	packed := encode(store.Item{Body: []byte(long)}, "v")
	for _, a := range []attributes{first, packed} {
		if item, err := decode(a); err != nil || string(item.Body) != long {
			t.Errorf("format %s: %q, %v", text(a, attrFormat), item.Body, err)
		}
	}
	body := packed[attrBody].(*types.AttributeValueMemberB)
	if text(packed, attrFormat) != "2" || len(body.Value) > len(long)/10 {
		t.Errorf("%d bytes were stored as %d, in format %s", len(long), len(body.Value), text(packed, attrFormat))
	}
	body.Value = body.Value[:len(body.Value)/2]
	for _, a := range []attributes{packed, {attrFormat: &types.AttributeValueMemberN{Value: "3"}}} {
		if _, err := decode(a); err == nil {
			t.Errorf("format %s was read", text(a, attrFormat))
		}
	}
}
