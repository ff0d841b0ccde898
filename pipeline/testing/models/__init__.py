"""The endpoints of OpenAI, Anthropic and Gemini. Each module writes one vendor's form of a `Turn`."""
