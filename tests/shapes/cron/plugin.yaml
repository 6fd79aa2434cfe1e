name: clock
version: "1.0"
