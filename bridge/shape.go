package bridge

import (
	"bytes"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// maxNesting is far above that of any config.
const maxNesting = 64

// checkShape refuses what would exhaust the decoder, which recurses without
// a bound and allocates a list for whatever length it claims.
func checkShape(body []byte) error {
	decoder := msgpack.GetDecoder()
	defer msgpack.PutDecoder(decoder)
	decoder.Reset(bytes.NewReader(body))
	return skipValue(decoder, maxNesting)
}

func skipValue(decoder *msgpack.Decoder, levelsLeft int) error {
	code, err := decoder.PeekCode()
	var items int
	switch {
	case err != nil:
	case levelsLeft == 0:
		err = fmt.Errorf("it nests more than %d deep", maxNesting)
	case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
		items, err = decoder.DecodeMapLen()
		items *= 2
	case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
		items, err = decoder.DecodeArrayLen()
	default:
		err = decoder.Skip()
	}
	for ; err == nil && items > 0; items-- {
		err = skipValue(decoder, levelsLeft-1)
	}
	return err
}
