name: deep
version: "1.0"
