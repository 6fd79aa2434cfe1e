name: context
version: "1.0"
