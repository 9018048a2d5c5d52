package classify

import (
	"strconv"
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// longestReset is beyond any vendor's monthly limit. A later time is a misreading, and would shut a backend for good.
const longestReset = 32 * 24 * time.Hour

const (
	resetLead = `(?i)\b(?:try again|retry|retrying|resets?|regain access)`
	waitPart  = `(\d+(?:\.\d+)?) ?(ms|milliseconds?|seconds?|secs?|minutes?|mins?|hours?|days?|[smhd])`
)

var (
	// resetStart matches the beginning of each of the following forms, up to its first digit.
	resetStart = lazyregexp.New(resetLead + `(?:[ -](?:in|after|at|on):?)? (?:[a-z]{3} )?\d|limit reached\|\d`)
	// resetWait matches "retry in 1h2m".
	resetWait = lazyregexp.New(resetLead + `[ -](?:in|after):? ((?:` + waitPart + `(?:,? and |,? )?)+|\d+)(?:\W|$)`)
	waitParts = lazyregexp.New(waitPart)
	// resetEpoch matches Claude's "limit reached|1798909200".
	resetEpoch = lazyregexp.New(`limit reached\|(\d{10})\b`)
	// resetStamp matches "resets at 2027-01-02T18:00:00Z".
	resetStamp = lazyregexp.New(resetLead + ` (?:at|after|on) (\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d))`)
	// resetClock matches "try again at Jan 5th, 2027 4:30 PM" and "resets 3pm (UTC)".
	resetClock = lazyregexp.New(resetLead + `(?: at| on)? ` +
		`(?:([a-z]{3} \d\d?)(?:st|nd|rd|th)?,? (?:\d{4},? )?(?:at )?)?` +
		`(\d\d?)(:\d\d)? ?([ap]m)(?: \(([\w/+-]+)\))?`)
)

// retryTimeIn returns the time at which a failure's text says to try again, or the zero time.
func retryTimeIn(message string, now time.Time) time.Time {
	wait := resetWait().FindStringSubmatch(message)
	epoch := resetEpoch().FindStringSubmatch(message)
	stamp := resetStamp().FindStringSubmatch(message)
	clock := resetClock().FindStringSubmatch(message)
	var at time.Time
	switch {
	case wait != nil:
		at = now.Add(spelledWait(strings.ToLower(wait[1])))
	case epoch != nil:
		seconds, _ := strconv.ParseInt(epoch[1], 10, 64) // Ten digits always fit.
		at = time.Unix(seconds, 0)
	case stamp != nil:
		at, _ = time.Parse(time.RFC3339, stamp[1]) // A malformed time is the zero time.
	case clock != nil:
		at = nextOnClock(now, clock[1], clock[2], clock[3], clock[4], clock[5])
	}
	return PlausibleRetry(at, now)
}

// PlausibleRetry returns a vendor's reset time, or the zero time if it is past or too far off to be believed.
func PlausibleRetry(at, now time.Time) time.Time {
	if !at.After(now) || at.Sub(now) > longestReset {
		return time.Time{}
	}
	return at.UTC()
}

// spelledWait reads "20s", "1h2m3s", "2 days 3 hours", or a bare number of seconds.
func spelledWait(text string) time.Duration {
	seconds, _ := strconv.ParseFloat(text, 64) // 0 unless the number is bare.
	for _, part := range waitParts().FindAllStringSubmatch(text, -1) {
		amount, _ := strconv.ParseFloat(part[1], 64) // The pattern admits only numbers.
		unit := map[byte]float64{'s': 1, 'm': 60, 'h': 3600, 'd': 86400}[part[2][0]]
		if part[2] == "ms" || strings.HasPrefix(part[2], "milli") {
			unit = 0.001
		}
		seconds += amount * unit
	}
	return time.Duration(min(seconds, 2*longestReset.Seconds()) * float64(time.Second))
}

// nextOnClock returns the next moment at which a twelve-hour clock shows a time, on a day such as "Jan 5" if one is
// given. Without a zone, the CLI meant this host's.
func nextOnClock(now time.Time, day, hour, minutes, half, zone string) time.Time {
	if zone != "" {
		location, err := time.LoadLocation(zone)
		if err != nil {
			return time.Time{}
		}
		now = now.In(location)
	}
	isDaily := day == ""
	if isDaily {
		day = now.Format("Jan 2")
	}
	if minutes == "" {
		minutes = ":00"
	}
	stamp := now.Format("2006 ") + day + " " + hour + minutes + strings.ToLower(half)
	at, err := time.ParseInLocation("2006 Jan 2 3:04pm", stamp, now.Location())
	if err != nil {
		return time.Time{}
	}
	// The clock shows no seconds, so the current minute has not passed yet.
	at = at.Add(time.Minute)
	switch {
	case at.After(now):
		return at
	case isDaily:
		return at.AddDate(0, 0, 1)
	default:
		return at.AddDate(1, 0, 0)
	}
}
