name: tools-and-memory
version: "1.0"
kind: standalone
