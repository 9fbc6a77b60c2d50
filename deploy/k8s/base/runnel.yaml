# What the executors serve: see docs/operating.md. Each key of the Secret `executor` is an environment variable here.
# With no providers, OPENAI_API_KEY and ANTHROPIC_API_KEY choose them.
providers: []
# providers:
#   - type: openaiCompatible
#     baseUrl: https://models.example.com/v1
#     apiKeyEnv: MODEL_API_KEY
# module: /app/tools/index.mjs
