import type { CertificatesTask, CredentialTask } from "../../plan/task.ts";
import { applyFile, checkFile } from "./files.ts";
import type { Handler } from "./handler.ts";

export const certificatesHandler: Handler<CertificatesTask> = {
  check: ({ requests }, { certificates }) =>
    certificates.valid
      ? undefined
      : { summary: `request certificates: ${requests.map(({ name }) => name).join(", ")}` },
  apply: (_, context) => context.certificates.obtain(context),
};

export const credentialHandler: Handler<CredentialTask> = {
  check(task, context) {
    const file = context.certificates.valid && context.certificates.fileFor(task);
    return file ? checkFile(file, context) : { summary: `write ${task.path} from the new ${task.name} certificate` };
  },
  apply(task, context) {
    const file = context.certificates.fileFor(task);
    if (!file) throw new Error(`no ${task.name} certificate was requested`);
    return applyFile(file, context);
  },
};
