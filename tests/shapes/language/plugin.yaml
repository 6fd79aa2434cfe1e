name: language
version: "1.0"
provides_locales: [eo]
