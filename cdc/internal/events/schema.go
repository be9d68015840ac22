package events

import (
	"encoding/json/v2"
	"fmt"
	"sync"
)

// A schema is Kafka Connect's description of a value. Nil stands for none.
type schema struct {
	Type       string         `json:"type"`
	Name       string         `json:"name"`
	Field      string         `json:"field"` // its name in the struct that holds it
	Parameters map[string]any `json:"parameters"`
	Fields     []*schema      `json:"fields"`
	Items      *schema        `json:"items"`
	Values     *schema        `json:"values"`

	byField map[string]*schema
}

const (
	maxSchemaDepth = 64
	maxSchemaBytes = 16 << 20 // of the schemas that are remembered; then all are forgotten
)

func (s *schema) index(depth int) error {
	if s == nil {
		return nil
	}
	if depth > maxSchemaDepth {
		return fmt.Errorf("it is nested deeper than the limit of %d", maxSchemaDepth)
	}
	s.byField = map[string]*schema{}
	for _, inner := range append([]*schema{s.Items, s.Values}, s.Fields...) {
		if err := inner.index(depth + 1); err != nil {
			return err
		}
		if inner != nil && inner.Field != "" {
			s.byField[inner.Field] = inner
		}
	}
	return nil
}

func (s *schema) field(name string) *schema {
	if s == nil {
		return nil
	}
	return s.byField[name]
}

func (s *schema) parameter(name string) string {
	if p := s.Parameters[name]; p != nil {
		return fmt.Sprint(p)
	}
	return ""
}

// schemas remembers parsed schemas, since every event repeats its own.
type schemas struct {
	mu     sync.Mutex
	byText map[string]*schema
	bytes  int
}

func (c *schemas) parse(text value) (*schema, error) {
	if text.null() {
		return nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s, ok := c.byText[string(text)]; ok {
		return s, nil
	}
	s := new(schema)
	err := json.Unmarshal(text, s)
	if err == nil {
		err = s.index(0)
	}
	if err != nil {
		return nil, fmt.Errorf("its schema cannot be read: %w", err)
	}
	if c.bytes += len(text); c.byText == nil || c.bytes > maxSchemaBytes {
		c.byText, c.bytes = map[string]*schema{}, len(text)
	}
	c.byText[string(text)] = s
	return s, nil
}
