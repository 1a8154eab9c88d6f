export const SECRETS = {
  registry: "pull-me-swordfish",
  fileAsset: "correct horse battery staple",
  inFileAsset: "Tr0ub4dor.and.3",
  hook: "hk9-marmalade",
  containerd: "letmein",
};

/** Gives a worker's config each kind of secret. */
export function seedSecrets(sandbox, worker): void {
  const auth = btoa(`robot:${SECRETS.registry}`);
  sandbox.state.secrets.set("dockerconfig", JSON.stringify({ auths: { "registry.example.com": { auth } } }));
  worker.configure((config) => {
    config.FileAssets = [
      {
        path: "/etc/own.conf",
        isBase64: true,
        content: btoa(`${SECRETS.fileAsset}\nlicence ${SECRETS.inFileAsset}\n`),
      },
    ];
    config.Hooks = [
      [
        {
          name: "register",
          manifest: `Type=oneshot\nExecStart=/bin/sh -c 'echo using ${SECRETS.hook}; test ! -e /run/break-hook'`,
        },
      ],
    ];
    config.FileAssets.push({ path: "/etc/registry.toml", content: `password = "${SECRETS.containerd}"` });
  });
}

/** What careless programs might log on that node, and each text that must not be passed on. */
export function leaks(sandbox, kubeletKey: string): { log: string; secrets: string[] } {
  const token = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhIn0.c2lnbmF0dXJl";
  const secrets = [
    ...Object.values(SECRETS),
    btoa(`robot:${SECRETS.registry}`),
    token,
    ...kubeletKey.trim().split("\n").slice(1, -1),
  ];
  return {
    log: secrets.map((secret) => `it said ${secret} and went on\n`).join(""),
    secrets: [...secrets, ...sandbox.secretsIssued()],
  };
}
