# mcp
