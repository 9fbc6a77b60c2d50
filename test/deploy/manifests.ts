import { parseAllDocuments } from "yaml";
import { shell } from "../cli/shell.js";
import { pathOf } from "./programs.js";

/** The objects that a kustomization gives. */
export async function built(folder: string): Promise<any[]> {
  const { exit, stdout, stderr } = await shell([pathOf("kubectl")!, "kustomize", folder]);
  if (exit !== 0 || stderr) throw new Error(stderr);
  return parseAllDocuments(stdout).map((document) => document.toJS());
}

/** A Pod for each workload, as its controller would make it. */
export function podsOf(objects: any[]): any[] {
  return objects.flatMap(({ metadata: { name, namespace }, spec }) => {
    const template = structuredClone((spec?.jobTemplate?.spec ?? spec)?.template);
    if (!template) return [];
    for (const { metadata } of spec.volumeClaimTemplates ?? [])
      template.spec.volumes.push({ name: metadata.name, persistentVolumeClaim: { claimName: metadata.name } });
    return { apiVersion: "v1", kind: "Pod", metadata: { ...template.metadata, name, namespace }, spec: template.spec };
  });
}
