package outcome_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// declared maps each constant in codes.go to its value.
func declared(t *testing.T) map[string]string {
	codes := map[string]string{}
	for _, found := range regexp.MustCompile(`(Code\w+) += "(.+)"`).FindAllStringSubmatch(read(t, "codes.go"), -1) {
		codes[found[1]] = found[2]
	}
	return codes
}

func TestTheManualExplainsEveryCodeOnce(t *testing.T) {
	var explained []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\|").FindAllStringSubmatch(read(t, "../../docs/reasons.md"), -1) {
		explained = append(explained, row[1])
	}
	slices.Sort(explained)
	if diff := cmp.Diff(slices.Sorted(maps.Values(declared(t))), explained); diff != "" {
		t.Errorf("docs/reasons.md lacks (-) or has too many (+):\n%s", diff)
	}
}

func TestEveryCodeIsUsedAndNoneIsSpelledOutElsewhere(t *testing.T) {
	unused := declared(t)
	spelledOut := regexp.MustCompile(`outcome\.(Because|Refuse|Unsupported|Fail)\(\s*"|Reason\{Code: "`)
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source := read(t, path)
		if spelledOut.MatchString(source) {
			t.Errorf("%s spells out a reason code, which belongs in codes.go", path)
		}
		for _, use := range regexp.MustCompile(`outcome\.(Code\w+)`).FindAllStringSubmatch(source, -1) {
			delete(unused, use[1])
		}
		return nil
	})
	if err != nil || len(unused) > 0 {
		t.Errorf("unused codes: %v, %v", unused, err)
	}
}
