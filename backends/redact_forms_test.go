package backends

import "testing"

func TestASecretIsRecognisedInArgumentsAndDiffs(t *testing.T) {
	t.Parallel()
	const password, key = `a&b"c\d-word`, "-----BEGIN KEY-----\nMIIEvQIBADAN\nBgkqhkiG9w0B\n-----END KEY-----\n"
	for text, want := range map[string]string{
		`{"password":"a&b\"c\\d-word"}`:      `{"password":"[redacted]"}`,
		`{"password":"a\u0026b\"c\\d-word"}`: `{"password":"[redacted]"}`,
		"+MIIEvQIBADAN\n+BgkqhkiG9w0B":       "+[redacted]\n+[redacted]",
		key:                                  "[redacted]",
	} {
		if got := Redact(text, password, key); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
