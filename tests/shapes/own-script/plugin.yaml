name: own-script
version: "1.0"
python_dependencies: [lib-x]
