package lb

// present returns a service's endpoints, less those that were removed.
func (v view) present(service string) []*endpoint {
	var rows []*endpoint
	for e := range endpoints.All(v, primary, service) {
		if !e.Removed {
			rows = append(rows, e)
		}
	}
	return rows
}
