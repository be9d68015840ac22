package events

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/weir/weir/cdc/internal/pgtext"
)

// DefaultPlaceholder is what Debezium sends for a large value that an update
// left alone.
const DefaultPlaceholder = "__debezium_unavailable_value"

// placeholders returns the JSON that stands for a placeholder in each type of
// column. Like Debezium's setting, it may be "hex:" and its bytes.
func placeholders(placeholder string) (map[string]bool, error) {
	data := []byte(placeholder)
	if digits, ok := strings.CutPrefix(placeholder, "hex:"); ok {
		var err error
		if data, err = hex.DecodeString(digits); err != nil || len(data) == 0 {
			return nil, fmt.Errorf("the placeholder %q does not end in hexadecimal bytes", placeholder)
		}
	}
	quote := func(text string) string { return string(pgtext.AppendString(nil, []byte(text))) }
	text := quote(string(data))
	hstore := "{" + text + ":" + text + "}"

	var codes []string
	for _, b := range data {
		codes = append(codes, strconv.Itoa(int(int8(b))))
	}
	// This is Java's UUID.nameUUIDFromBytes.
	u := md5.Sum(data)
	u[6], u[8] = u[6]&0x0f|0x30, u[8]&0x3f|0x80
	uuid := fmt.Sprintf(`["%x-%x-%x-%x-%x"]`, u[:4], u[4:6], u[6:8], u[8:10], u[10:])

	forms := map[string]bool{hstore: true, quote(hstore): true, uuid: true, "[" + strings.Join(codes, ",") + "]": true}
	// Bytes come in any of these, by binary.handling.mode.
	for _, form := range []string{string(data), base64.StdEncoding.EncodeToString(data), base64.URLEncoding.EncodeToString(data), hex.EncodeToString(data)} {
		forms[quote(form)], forms["["+quote(form)+"]"] = true, true
	}
	return forms, nil
}
