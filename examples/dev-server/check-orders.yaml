# A workflow:
#   runnel ask examples/dev-server/check-orders.yaml '{"orders": ["A1", "B2"]}' --json
kind: workflow
name: check-orders
inputSchema:
  type: object
  properties:
    orders: { type: array, items: { type: string } }
  required: [orders]
steps:
  - id: each
    kind: foreach
    items: { $ref: input.orders }
    steps:
      - id: look
        kind: tool
        tool: order_status
        input: { order: { $ref: item } }
        retry: { times: 2 }
      - id: row
        kind: map
        value: { order: { $ref: item }, status: { $ref: steps.look } }
