// The lint rule that keeps the layers apart. It resolves each import, so the way a path is spelled does not matter.
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";

const ROOT = fileURLToPath(new URL("..", import.meta.url));

/** What each folder may import besides itself. Each service is a folder of its own. */
const MAY_IMPORT = {
  core: ["gen"],
  platform: ["gen", "core"],
  services: ["gen", "core", "platform"],
  wiring: ["gen", "core", "platform", "services"],
  sdk: ["gen", "core", "platform", "services", "wiring"],
  cli: ["gen", "core", "platform", "services", "wiring", "sdk"],
};
const PURE_PACKAGE =
  /^(node:assert|node:crypto|zod|yaml|lossless-json|ajv|ajv-formats|re2js|@bufbuild\/protobuf)(\/|$)/;
const NATS_PACKAGE = /^(nats|@nats-io)(\/|$)/;
const NATS_HOMES = ["platform/storage/jetstream", "platform/subscribers"];

/** Why `file`, a path from the project's root, may not import `specifier`, if it may not. */
function refusal(file, specifier) {
  const [layer, service] = file.split("/");
  if (specifier.startsWith(".")) {
    const home = layer === "services" ? `services/${service}` : layer;
    const allowed = [home, ...MAY_IMPORT[layer]];
    const target = join(dirname(file), specifier);
    if (allowed.some((folder) => target.startsWith(`${folder}/`))) return undefined;
    return `${home} may import only from ${allowed.join(", ")}.`;
  }
  if (layer === "core" && !PURE_PACKAGE.test(specifier)) return "core may import only pure libraries.";
  if (NATS_PACKAGE.test(specifier) && !NATS_HOMES.some((home) => file.startsWith(home)))
    return `Only ${NATS_HOMES.join(" and ")} may import NATS.`;
  if (/^runnel-runtime(\/|$)/.test(specifier)) return "Import the project's own files by a relative path.";
  return undefined;
}

export const layers = {
  meta: { type: "problem", schema: [] },
  create(context) {
    const file = relative(ROOT, context.filename);
    function check({ source }) {
      const message = typeof source?.value === "string" && refusal(file, source.value);
      if (message) context.report({ node: source, message });
    }
    return { "ImportDeclaration, ImportExpression, ExportAllDeclaration, ExportNamedDeclaration, TSImportType": check };
  },
};
