name: member
version: "1.0"
