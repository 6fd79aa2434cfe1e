name: listed-needs
version: "1.0"
