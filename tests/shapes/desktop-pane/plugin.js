// A pane for the desktop app.
