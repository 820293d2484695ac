.PHONY: test-frameworks

# CrewAI and LlamaIndex pin older mcp and openai packages than ours, and CrewAI an older Python, so they get an
# environment of their own.
CLIENT_PYTHON ?= python3.13

test-frameworks: .venv/.dev
	env=$$(mktemp -d) && trap 'rm -rf "$$env"' EXIT && $(CLIENT_PYTHON) -m venv "$$env" && \
	"$$env/bin/python" -m pip install --quiet "crewai>=1.15" llama-index-core llama-index-llms-openai-like llama-index-tools-mcp && \
	FRAMEWORKS_PYTHON="$$env/bin/python" $(BIN)/pytest tests/slow/frameworks.py
