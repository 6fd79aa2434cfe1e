name: general
version: "1.0"
