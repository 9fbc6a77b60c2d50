// What the `runnel` command runs Node with. A Run lives for some tenths of a second under load, and in a young generation
// of the default size it would be copied twice and then collected as old. Node takes this only at its start.
export const NODE_FLAGS = ["--max-semi-space-size=96"];
