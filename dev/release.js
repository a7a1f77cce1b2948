// An earlier release, built from the project's history, to run beside today's code.
const { execFileSync } = require('node:child_process');
const { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } = require('node:fs');
const path = require('node:path');

const COMMITS = { '1.0': '9a3dda8', 1.1: 'e78bd10', 1.2: 'efa4f6f', '2.0': '6df08f4' };
const ROOT = path.join(__dirname, '..');
const CACHE = path.join(ROOT, '.cache');

/** The path to `require` for that version. It is built on first use. */
function releasePath(version) {
  const folder = path.join(CACHE, `release-${version}`);
  if (!existsSync(folder)) build(COMMITS[version], folder);
  return path.join(folder, 'dist');
}

function build(commit, folder) {
  mkdirSync(CACHE, { recursive: true });
  const draft = mkdtempSync(`${folder}-`);
  try {
    const files = ['lib', 'tsconfig.json'];
    const input = execFileSync('git', ['archive', commit, ...files], {
      cwd: ROOT,
      maxBuffer: Infinity,
    });
    execFileSync('tar', ['-x', '-C', draft], { input });
    const tsc = require.resolve('typescript/bin/tsc');
    execFileSync(process.execPath, [tsc, '--noCheck', '--project', draft], { stdio: 'inherit' });
    // Another process may have built it meanwhile.
    if (!existsSync(folder)) renameSync(draft, folder);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/** A shallow clone doesn't have the commit. */
function hasRelease(version) {
  try {
    execFileSync('git', ['cat-file', '-e', `${COMMITS[version]}^{commit}`], {
      cwd: ROOT,
      stdio: 'ignore',
    });
    return true;
  } catch {
    return false;
  }
}

module.exports = { hasRelease, releasePath };
