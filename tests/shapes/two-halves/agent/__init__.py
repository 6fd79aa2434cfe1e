def register(ctx):
    schema = {"name": "half_tool", "description": "A tool.", "parameters": {"type": "object", "properties": {}}}
    ctx.register_tool(name="half_tool", toolset="half_tool", schema=schema, handler=lambda args, **_: "{}")
