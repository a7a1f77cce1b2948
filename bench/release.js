// Version 1.0, built from the project's history, so that one run measures it beside today's code.
const { execFileSync } = require('node:child_process');
const { existsSync, mkdirSync } = require('node:fs');
const path = require('node:path');

const COMMIT = '9a3dda8';
const ROOT = path.join(__dirname, '..');
const FOLDER = path.join(ROOT, '.cache', `release-${COMMIT}`);

function release() {
  if (!existsSync(path.join(FOLDER, 'dist'))) {
    mkdirSync(FOLDER, { recursive: true });
    const input = execFileSync('git', ['archive', COMMIT, 'lib', 'tsconfig.json'], {
      cwd: ROOT,
      maxBuffer: Infinity,
    });
    execFileSync('tar', ['-x', '-C', FOLDER], { input });
    execFileSync(process.execPath, [require.resolve('typescript/bin/tsc'), '--project', FOLDER], {
      stdio: 'inherit',
    });
  }
  return require(path.join(FOLDER, 'dist'));
}

module.exports = { release };
