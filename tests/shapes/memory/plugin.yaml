name: remember
version: "1.0"
