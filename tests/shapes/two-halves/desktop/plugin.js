// A pane that calls the API.
