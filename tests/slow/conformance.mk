.PHONY: conformance

# The MCP project's own suite against /mcp. It needs Node 26 or newer.
conformance: .venv/.dev
	npm install --silent --no-save --prefix .venv/conformance @modelcontextprotocol/conformance@0.2.0-alpha.12
	PATH="$(CURDIR)/.venv/conformance/node_modules/.bin:$$PATH" REQUIRE_PROGRAMS=1 $(BIN)/pytest tests/slow/conformance.py
