name: platform-needs
version: "1.0"
kind: platform
