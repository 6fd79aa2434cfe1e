name: own-package
version: "1.0"
