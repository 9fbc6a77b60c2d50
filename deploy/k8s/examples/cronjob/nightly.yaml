# What the CronJob dispatches. It needs no model or tool: put your own Spec under its alias.
kind: workflow
name: nightly
steps:
  - id: note
    kind: map
    value: { startedBy: { $ref: input } }
