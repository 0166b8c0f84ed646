package engine

import "encoding/json"

// JSONState returns a state record that holds plain data as JSON.
func JSONState(key string, data any) State {
	encoded, _ := json.Marshal(data) // plain data cannot fail
	return State{Key: key, Value: encoded}
}

// ReadJSON decodes a record made by [JSONState]. If there is none, it leaves into as it is.
func (v *View) ReadJSON(key string, into any) error {
	stored, err := v.State(key)
	if stored == nil {
		return err
	}
	return json.Unmarshal(stored, into)
}
