package broker

import (
	"fmt"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
)

// AMQPHeaders reads the headers of any AMQP client, which may give a number or a time where CTS2.0 has text.
// They are in no order. It leaves out tables and lists, such as a shovel's notes.
func AMQPHeaders(table amqp091.Table) []plugins.Header {
	headers := make([]plugins.Header, 0, len(table))
	for name, value := range table {
		var text string
		switch value := value.(type) {
		case amqp091.Table, []any:
			continue
		case nil:
		case string:
			text = value
		case []byte:
			text = string(value)
		case time.Time:
			text = value.UTC().Format(plugins.TimeLayout)
		default:
			text = fmt.Sprint(value)
		}
		headers = append(headers, plugins.Header{Name: name, Value: text})
	}
	return headers
}
