# What the executor serves:
#   runnel dev --config examples/dev-server/runnel.yaml
#   runnel ask examples/dev-server/shop.yaml "Where is A1?"
module: ./tools.mjs
providers:
  - type: openaiCompatible
    baseUrl: http://127.0.0.1:11434/v1
    models: [llama3.2]
    # apiKeyEnv: MODEL_API_KEY
prices:
  scripted: { input: 0, output: 0 }
