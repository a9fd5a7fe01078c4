package s3

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"icetender/internal/iceberg/storage"
)

const (
	listsInFlight = 8
	// pagesBeforeSplit keeps a listing of a few pages at one request a page.
	pagesBeforeSplit = 3
	// Each span can cost one extra request. To bound that cost, a listing may start firstSpans of them, and then one
	// more for every keysPerSpan keys that it has found.
	firstSpans  = 16
	keysPerSpan = 3000
)

// span is the keys above after, up to and including until. An empty bound is open.
type span struct{ after, until string }

// listing reads a big folder as several spans of keys at once, since S3's pages come one after another.
type listing struct {
	store  *objectStore
	folder location
	pages  chan []storage.Object
	turns  chan struct{}
	fail   context.CancelCauseFunc

	readers sync.WaitGroup
	spans   atomic.Int64
	found   atomic.Int64
}

func (s *objectStore) list(ctx context.Context, folder location, yield func(storage.Object, error) bool) {
	ctx, stop := context.WithCancelCause(ctx)
	l := &listing{store: s, folder: folder, pages: make(chan []storage.Object, 1), turns: make(chan struct{}, listsInFlight), fail: stop}
	defer l.readers.Wait()
	defer stop(nil)
	l.start(ctx, span{})
	go func() {
		l.readers.Wait()
		close(l.pages)
	}()
	for page := range l.pages {
		for _, object := range page {
			if !yield(object, nil) {
				return
			}
		}
	}
	if err := context.Cause(ctx); err != nil {
		yield(storage.Object{}, err)
	}
}

func (l *listing) start(ctx context.Context, keys span) {
	l.spans.Add(1)
	l.readers.Go(func() {
		l.turns <- struct{}{}
		defer func() { <-l.turns }()
		if err := l.read(ctx, keys); err != nil {
			l.fail(err)
		}
	})
}

func (l *listing) read(ctx context.Context, within span) error {
	root := strings.TrimSuffix(l.folder.path, l.folder.key)
	in := &s3.ListObjectsV2Input{Bucket: &l.folder.bucket, Prefix: &l.folder.key, EncodingType: types.EncodingTypeUrl}
	if within.after != "" {
		in.StartAfter = new(within.after)
	}
	for pages := 1; ; pages++ {
		out, keys, err := l.fetch(ctx, in)
		if err != nil {
			return err
		}
		more := aws.ToBool(out.IsTruncated)
		page := make([]storage.Object, 0, len(keys))
		for i, key := range keys {
			if within.until != "" && key > within.until {
				more = false
				break
			}
			// A key that ends in a slash is a folder's marker.
			if key > within.after && !strings.HasSuffix(key, "/") {
				page = append(page, storage.Object{Path: root + key, Size: aws.ToInt64(out.Contents[i].Size), Modified: aws.ToTime(out.Contents[i].LastModified)})
			}
		}
		l.found.Add(int64(len(page)))
		if more && pages%pagesBeforeSplit == 0 {
			within.until = l.split(ctx, keys, within.until)
		}
		select {
		case l.pages <- page:
		case <-ctx.Done():
			return ctx.Err()
		}
		if !more {
			return nil
		}
		if in.ContinuationToken, in.StartAfter = out.NextContinuationToken, nil; in.ContinuationToken == nil {
			return errors.New("list " + l.folder.path + ": the store cut the listing short and gave no way to continue")
		}
	}
}

func (l *listing) fetch(ctx context.Context, in *s3.ListObjectsV2Input) (out *s3.ListObjectsV2Output, keys []string, err error) {
	err = l.store.call(ctx, "list", l.folder, func(api client, aim option) (err error) {
		if out, err = api.ListObjectsV2(ctx, in, aim); err != nil {
			return err
		}
		keys = make([]string, len(out.Contents))
		for i, object := range out.Contents {
			if keys[i] = aws.ToString(object.Key); out.EncodingType == types.EncodingTypeUrl {
				if keys[i], err = url.QueryUnescape(keys[i]); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return out, keys, err
}

// split gives the keys between this page and until to new readers, and returns where this one now ends.
func (l *listing) split(ctx context.Context, page []string, until string) string {
	// Directory buckets list in no order.
	if len(page) == 0 || !slices.IsSorted(page) || l.folder.inDirectoryBucket() {
		return until
	}
	cuts := cutsAfter(page, len(l.folder.key), until)
	cuts = cuts[:max(0, min(len(cuts), int(firstSpans+l.found.Load()/keysPerSpan-l.spans.Load())))]
	for _, cut := range slices.Backward(cuts) {
		l.start(ctx, span{after: cut, until: until})
		until = cut
	}
	return until
}

// cutsAfter guesses where to split the keys between this page and until. The keys with the page's common prefix fill
// more than a page, so it varies that prefix's last character over the characters that the page's keys use. A poor
// guess costs extra requests, but never misses a key.
func cutsAfter(page []string, fixed int, until string) []string {
	first, last := page[0], page[len(page)-1]
	shared := 0
	for shared < min(len(first), len(last)) && first[shared] == last[shared] {
		shared++
	}
	var used [128]bool
	for _, key := range page {
		for _, c := range []byte(key[shared:min(len(key), shared+2)]) {
			if '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
				used[c] = true
			}
		}
	}
	for i := min(max(shared-1, fixed), len(last)-1); i >= fixed; i-- {
		var cuts []string
		for c := int(last[i]) + 1; c < len(used); c++ {
			if cut := last[:i] + string(rune(c)); used[c] && (until == "" || cut < until) {
				cuts = append(cuts, cut)
			}
		}
		if len(cuts) > 1 {
			return cuts
		}
	}
	return nil
}
