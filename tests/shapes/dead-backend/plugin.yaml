name: dead-backend
version: "1.0"
kind: backend
