name: two-kinds
version: "1.0"
kind: standalone
