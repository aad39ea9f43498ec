package main

import (
	"bytes"
	"slices"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cli/render"
	"github.com/duestream/duestream/common/service/input/settings"
)

// settingsView shows a queue's settings, after its name unless that is empty.
type settingsView struct {
	Queue  string
	Config mq.QueueConfig
}

// MarshalJSON keeps the order of the table.
func (v settingsView) MarshalJSON() ([]byte, error) {
	var fields [][]byte
	if v.Queue != "" {
		fields = append(fields, []byte(`"queue":"`+v.Queue+`"`)) // A name has nothing to escape.
	}
	for _, setting := range settings.All {
		value, err := setting.JSON(v.Config)
		if err != nil {
			return nil, err
		}
		fields = append(fields, append([]byte(`"`+setting.Key+`":`), value...))
	}
	return slices.Concat([]byte("{"), bytes.Join(fields, []byte(",")), []byte("}")), nil
}

// Text names the settings as their flags do.
func (v settingsView) Text() string {
	fields := []string{"queue", v.Queue}
	for _, setting := range settings.All {
		fields = append(fields, setting.Flag(), setting.Show(v.Config))
	}
	return render.Fields(fields...)
}
