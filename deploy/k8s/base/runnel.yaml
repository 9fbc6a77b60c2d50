# What the executors serve: see docs/operating.md. As shipped, that is no model and no tool.
# Each key of the Secret `executor` is an environment variable here.
providers: []
# providers:
#   - type: openaiCompatible
#     baseUrl: https://models.example.com/v1
#     apiKeyEnv: MODEL_API_KEY
# module: /app/tools/index.mjs
