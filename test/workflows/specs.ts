// Short ways to write Specs as JSON. `more` is any further field, such as a Step's options.
export const ref = ($ref: string): any => ({ $ref });

export const flow = (steps: any[], more: object = {}): any => ({ kind: "workflow", name: "flow", steps, ...more });

export const call = (id: string, tool: string | { name: string }, input: unknown = {}, more: object = {}) => ({
  id,
  kind: "tool",
  tool: typeof tool === "string" ? tool : tool.name,
  input,
  ...more,
});

/** An agent Step or a workflow Step, by the kind of its Spec. */
export const child = (id: string, spec: any, input: unknown = "Go.", more: object = {}) =>
  spec.kind === "workflow"
    ? { id, kind: "workflow", workflow: spec, input, ...more }
    : { id, kind: "agent", agent: spec, input, ...more };

const stepWith =
  (kind: string, field: string) =>
  (id: string, value: unknown, more: object = {}) => ({ id, kind, [field]: value, ...more });

export const map = stepWith("map", "value");
export const sleep = stepWith("sleep", "seconds");
export const wait = stepWith("wait", "event");
export const human = stepWith("human", "question");
export const parallel = stepWith("parallel", "branches");
export const branch = stepWith("branch", "cases");
export const loop = stepWith("loop", "steps");

export const foreach = (id: string, items: unknown, steps: any[], more: object = {}) => ({
  id,
  kind: "foreach",
  items,
  steps,
  ...more,
});

export const retry = (times: number) => ({ retry: { times, backoffSeconds: 0 } });

export const range = (length: number) => Array.from({ length }, (_, index) => index);

export const objectOf = (properties: Record<string, string>) => ({
  type: "object",
  properties: Object.fromEntries(Object.entries(properties).map(([name, type]) => [name, { type }])),
  required: Object.keys(properties),
});
