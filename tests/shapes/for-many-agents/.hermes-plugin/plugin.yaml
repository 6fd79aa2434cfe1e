name: for-many-agents
version: "1.0"
