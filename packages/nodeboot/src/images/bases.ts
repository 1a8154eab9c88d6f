import type { Distribution } from "@nodeboot/plan";

export const MAKERS = { ubuntu: "099720109477", debian: "136693071363", amzn: "137112412989" };

export interface Base extends Distribution {
  readonly id: keyof typeof MAKERS;
  /** The names of its maker's plain images, of which the template takes the latest. */
  readonly stock: RegExp;
}

/** The distributions that images/nodeboot.pkr.hcl can bake. */
export const BASES = {
  "ubuntu-22.04": {
    id: "ubuntu",
    version: "22.04",
    stock: /^ubuntu\/images\/hvm-ssd\/ubuntu-jammy-22\.04-\w+-server-/,
  },
  "ubuntu-24.04": {
    id: "ubuntu",
    version: "24.04",
    stock: /^ubuntu\/images\/hvm-ssd-gp3\/ubuntu-noble-24\.04-\w+-server-/,
  },
  "debian-12": { id: "debian", version: "12", stock: /^debian-12-(amd|arm)64-/ },
  "debian-13": { id: "debian", version: "13", stock: /^debian-13-(amd|arm)64-/ },
  al2023: { id: "amzn", version: "2023", stock: /^al2023-ami-2023\..*-kernel-6\.12-/ },
} as const satisfies Record<string, Base>;

export type BaseName = keyof typeof BASES;
