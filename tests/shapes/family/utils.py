GREETING = "from the shared file"
