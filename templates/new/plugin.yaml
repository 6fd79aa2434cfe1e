name: "@NAME@"
version: "0.1.0"
description: Greets people by name.
provides_tools:
  - "@MODULE@_greet"
