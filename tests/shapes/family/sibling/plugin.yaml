name: sibling
version: "1.0"
