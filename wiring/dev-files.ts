import { join } from "node:path";

/** Where the command line finds a running `runnel dev`. */
export const devFiles = (dataDir: string) => ({ key: join(dataDir, "key"), address: join(dataDir, "address") });
