name: two-halves
version: "1.0"
