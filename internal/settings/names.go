package settings

import (
	"fmt"
	"slices"
	"strings"
)

// MaxPartitions bounds a topic's partitions. Each takes a folder and open files.
const MaxPartitions = 1024

// maxTopicName is Kafka's limit, which leaves a folder's name room for the
// partition's number.
const maxTopicName = 249

// CheckTopicName refuses what Kafka would. A name that passes is safe in a path.
func CheckTopicName(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
	}
	if name == "" || name == "." || name == ".." || len(name) > maxTopicName || strings.ContainsFunc(name, illegal) {
		return fmt.Errorf(`%.300q is no topic name: use 1 to %d ASCII letters, digits, dots, underscores and hyphens, other than "." and ".."`, name, maxTopicName)
	}
	return nil
}

// nearest returns the choice that the fewest edits make of word.
func nearest(word string, choices []string) string {
	word = strings.ToLower(word[:min(len(word), 100)])
	return slices.MinFunc(choices, func(a, b string) int { return distance(word, a) - distance(word, b) })
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
