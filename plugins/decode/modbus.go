package decode

import "encoding/json"

// readModbus reads the JSON that the modbus input makes of a poll, whose values are already scaled.
func (d *decoder) readModbus(body []byte) {
	var poll struct {
		Values []struct {
			Name, Unit string
			Value      json.Number // null leaves it empty, and so missing
		}
	}
	if json.Unmarshal(body, &poll) != nil {
		return
	}
	for _, v := range poll.Values {
		e := d.table[key{"site", v.Name}]
		e.unit, e.scale = v.Unit, 1
		d.add(field{code: v.Name, text: string(v.Value), element: e})
	}
}
