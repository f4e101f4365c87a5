package agreement

import (
	"bytes"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement/xmltree"
)

// MaxMeasurements bounds a batch.
const MaxMeasurements = 10_000

// Measurement is the values that some variables had at one instant.
type Measurement struct {
	Time   time.Time                 `json:"time,omitzero"` // zero for now
	Values map[string]jsontext.Value `json:"values"`
}

// ParseMeasurements reads {"VARIABLE": value}, or {"time": ..., "values": {...}},
// or a list of those. Its errors are Faults.
func ParseMeasurements(data []byte) ([]Measurement, error) {
	var err error
	data = xmltree.WithoutBOM(data)
	items := []jsontext.Value{data}
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		items = nil
		err = json.Unmarshal(data, &items)
	}
	if len(items) > MaxMeasurements {
		return nil, TooLarge.Fault("a batch has at most %d measurements", MaxMeasurements)
	}
	batch := make([]Measurement, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		err = batch[i].read(items[i])
	}
	if err != nil {
		return nil, Malformed.Fault(`the body is not a measurement such as {"latency": 12.5}, or a list of them: %v`, err)
	}
	return batch, nil
}

func (m *Measurement) read(item jsontext.Value) error {
	if err := json.Unmarshal(item, &m.Values); err != nil {
		return err
	}
	// No variable's value is an object, so a variable may be called "values".
	if m.Values["values"].Kind() == '{' {
		m.Values = nil
		if err := json.Unmarshal(item, m, json.RejectUnknownMembers(true)); err != nil {
			return err
		}
	}
	if len(m.Values) == 0 {
		return errors.New("it has no values")
	}
	return nil
}
