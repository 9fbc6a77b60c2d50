import { z } from "zod";
import type { OfferedTool } from "../../gen/runnel/v1/runnel.js";
import type { Effect } from "./approval.js";

/** What a tool may declare of how it is to be treated. */
export interface Conduct {
  effect?: Effect;
  onCrash?: "retry" | "report" | "ask";
  interruptible?: boolean;
}

export const conductFields = {
  effect: z.enum(["read", "write", "destructive"], "must be read, write or destructive").optional(),
  onCrash: z.enum(["retry", "report", "ask"], "must be retry, report or ask").optional(),
  interruptible: z.boolean().optional(),
};

export const conductOf = ({ effect, onCrash, interruptible }: Conduct) => ({
  declaredEffect: effect,
  onCrash: onCrash ?? (effect === "read" ? "retry" : "report"),
  interruptible: interruptible ?? effect === "read",
});

/** The gateway has refused any offer with a value that is not one of these. */
export const declaredBy = ({ effect, onCrash, interruptible }: OfferedTool): Conduct =>
  ({ effect, onCrash, interruptible }) as Conduct;
