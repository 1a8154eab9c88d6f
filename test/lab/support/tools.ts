import { resolve } from "node:path";

/** Where scripts/lab-tools.sh puts the programs from conda-forge. */
export const TOOLS = resolve(process.env.LAB_DIR ?? "/var/cache/nodeboot-lab", "env");
