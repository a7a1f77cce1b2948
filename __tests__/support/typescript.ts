import path from 'node:path';
import { ROOT, runNode } from './processes';

/** What `tsc` says of these files, in a strict project that is not this one. */
export async function typeErrors(files) {
  const flags =
    '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target es2023 --lib es2023 --types node';
  const tsc = path.join(ROOT, 'node_modules/typescript/bin/tsc');
  const { stdout, stderr } = await runNode([tsc, ...flags.split(' '), ...files]);
  return stdout + stderr;
}
