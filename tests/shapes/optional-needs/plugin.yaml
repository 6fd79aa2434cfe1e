name: optional-needs
version: "1.0"
