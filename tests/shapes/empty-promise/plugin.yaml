name: empty-promise
version: "1.0"
provides_tools: [promised]
