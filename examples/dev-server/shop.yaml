# A Spec. To use the provider in runnel.yaml instead of the script, set `model` to llama3.2.
name: shop
description: Looks up orders and cancels them.
instructions: |
  You help a shop's customers with their orders.
  Look an order up before you say anything about it.
model: scripted
tools: [order_status, cancel_order]
limits:
  maxTurns: 10
