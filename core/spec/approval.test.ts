import { expect, test } from "vitest";
import { needsApproval } from "./approval.js";

test.each([
  [[], ["destructive"]],
  [["other"], ["destructive"]],
  [["@destructive"], ["destructive"]],
  [["@write"], ["write", "destructive"]],
  [["@all"], ["read", "write", "destructive"]],
  [["refund"], ["read", "write", "destructive"]],
])("%j gates %j", (selectors, gated) => {
  const effects = ["read", "write", "destructive"];
  expect(effects.filter((effect) => needsApproval({ name: "refund", effect }, selectors))).toEqual(gated);
});
