name: platform
version: "1.0"
kind: platform
