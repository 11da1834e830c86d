package config

import "strings"

var separators = strings.NewReplacer("_", "", "-", "", " ", "", ".", "")

// fold drops letter case and separators.
func fold(word string) string { return separators.Replace(strings.ToLower(word)) }

// nearest returns the candidate that is the fewest edits from word, and
// whether it is close enough to have been meant.
func nearest[S ~string](word string, candidates []S) (best S, near bool) {
	word = fold(word[:min(len(word), maxQuoted)])
	fewest := maxQuoted + 1
	for _, candidate := range candidates {
		folded := fold(string(candidate))
		edits := editDistance(word, folded)
		if len(word) >= 4 && (strings.HasPrefix(folded, word) || strings.HasPrefix(word, folded)) {
			edits = min(edits, 2)
		}
		if edits < fewest {
			best, fewest = candidate, edits
		}
	}
	return best, fewest <= max(len(word)/3, min(len(word)/2, 2))
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	edits := make([][]int, len(a)+1)
	for i := range edits {
		edits[i] = make([]int, len(b)+1)
		for j := range edits[i] {
			if i == 0 || j == 0 {
				edits[i][j] = i + j
				continue
			}
			change := edits[i-1][j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			edits[i][j] = min(change, edits[i-1][j]+1, edits[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				edits[i][j] = min(edits[i][j], edits[i-2][j-2]+1)
			}
		}
	}
	return edits[len(a)][len(b)]
}
