name: Shaped Model
version: "1.0"
kind: model-provider
