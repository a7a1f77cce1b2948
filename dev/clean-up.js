// A process that requires this file leaves no child process and no temporary folder behind, whether
// it ends by itself, by an uncaught error or by Ctrl-C. The data is thrown away, so a server needs
// no orderly shutdown, and one that is still starting can be killed like any other.
const { subscribe } = require('node:diagnostics_channel');
const { mkdtempSync, rmSync } = require('node:fs');
const { constants, tmpdir } = require('node:os');
const path = require('node:path');

const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'];

const children = new Set();
const folders = new Set();

/** A new folder in `parent`, which is removed when this process ends, if not before. */
function temporaryFolder(parent = tmpdir()) {
  const folder = mkdtempSync(path.join(parent, 'nextval-'));
  folders.add(folder);
  return folder;
}

function removeFolder(folder) {
  // A server that was just killed may hold its files for a moment.
  rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
  folders.delete(folder);
}

/** A shell reports a process that a signal ended as 128 plus the signal's number. */
function exitBy(signal) {
  process.exit(128 + constants.signals[signal]);
}

/** npm passes a signal on to the shell that runs its script, and that may end without passing it on. */
function exitWithParent() {
  const parent = process.ppid;
  const timer = setInterval(() => {
    if (process.ppid !== parent) exitBy('SIGHUP');
  }, 200);
  timer.unref();
}

// Node announces every child here, also those that mongodb-memory-server starts.
subscribe('child_process', ({ process: child }) => {
  children.add(child);
  child.on('exit', () => children.delete(child));
});

process.on('exit', () => {
  for (const child of children) {
    // A child that could not be started has no id.
    if (child.pid) child.kill('SIGKILL');
  }
  for (const folder of folders) removeFolder(folder);
});

for (const signal of STOP_SIGNALS) process.on(signal, exitBy);
if (process.env.npm_lifecycle_event) exitWithParent();

module.exports = { removeFolder, temporaryFolder };
