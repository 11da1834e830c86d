package lab

import "strings"

// Check ends the test if there is an error.
func Check(t TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatalf("%v", err)
	}
}

// RequirePhrases fails the test for each phrase that text lacks.
func RequirePhrases(t TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

// must is Check for the lab's own work, so that its failure is not taken for the product's.
func must(t TB, err error, action string) {
	if err != nil {
		t.Helper()
		t.Fatalf("lab: %s: %v", action, err)
	}
}
