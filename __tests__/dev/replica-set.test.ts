// However a program that uses dev/replica-set.js ends, its server and its data go with it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

// It says when its work has begun, and then runs the first line that it is sent.
const PROGRAM = `
  require('./dev/replica-set').withReplicaSet(async () => {
    console.log('working');
    const [line] = await require('node:events').once(process.stdin, 'data');
    process.stdin.destroy();
    await eval(String(line));
  });
`;

let folder;
beforeEach(() => (folder = mkdtempSync(path.join(tmpdir(), 'replica-set-'))));
afterEach(() => rmSync(folder, { recursive: true, force: true }));

async function eventually(probe) {
  const deadline = Date.now() + 30_000;
  while (!probe() && Date.now() < deadline) await sleep(20);
  return probe();
}

/** mongod writes its process id into this file early in its start. */
function serverId() {
  const files = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  const lock = files.find((file) => file.endsWith('mongod.lock'));
  return lock && Number(readFileSync(path.join(folder, lock), 'utf8'));
}

function isRunning(id) {
  try {
    return process.kill(id, 0);
  } catch {
    return false;
  }
}

/** Starts the program in a process group of its own, and waits until its server exists. */
async function start(command = process.execPath, args = ['-e', PROGRAM]) {
  const child = spawn(command, args, {
    cwd: path.join(__dirname, '..', '..'),
    env: { ...process.env, TMPDIR: folder, npm_lifecycle_event: 'demo' },
    detached: true,
  });
  const working = once(child.stdout, 'data');
  const ended = once(child, 'close');
  const server = await eventually(serverId);
  expect(isRunning(server)).toBe(true);

  async function outcome() {
    const [code] = await ended;
    const files = readdirSync(folder);
    const hasStopped = await eventually(() => !isRunning(server));
    return { code, files, hasStopped };
  }
  return { child, working, outcome };
}

const NOTHING_LEFT = { files: [], hasStopped: true };

test.each([
  ['ends', '', 0],
  ['fails', 'throw new Error()', 1],
  ['throws in a timer', 'new Promise(() => setTimeout(() => { throw new Error(); }))', 1],
])('nothing is left when the work %s', async (_, line, code) => {
  const { child, outcome } = await start();
  child.stdin.write(`${line}\n`);
  expect(await outcome()).toEqual({ code, ...NOTHING_LEFT });
});

describe.each(['start-up', 'the work'])('during %s', (moment) => {
  test('Ctrl-C leaves nothing', async () => {
    const { child, working, outcome } = await start();
    if (moment === 'the work') await working;
    process.kill(-child.pid, 'SIGINT');
    expect(await outcome()).toEqual({ code: 130, ...NOTHING_LEFT });
  });

  test('SIGTERM to the program alone leaves nothing', async () => {
    const { child, working, outcome } = await start();
    if (moment === 'the work') await working;
    child.kill('SIGTERM');
    expect(await outcome()).toEqual({ code: 143, ...NOTHING_LEFT });
  });
});

test("nothing is left when npm's shell ends without passing a signal on", async () => {
  // `sleep` keeps the program's input open for a while, so that it doesn't end by itself.
  const script = 'sleep 60 2>&- | "$0" -e "$1"';
  const { child, working, outcome } = await start('sh', ['-c', script, process.execPath, PROGRAM]);
  await working;
  child.kill('SIGTERM');
  const result = await outcome();
  // This fails if `sleep` has ended, and so the program did not end in time.
  process.kill(-child.pid, 'SIGKILL');
  expect(result).toMatchObject(NOTHING_LEFT);
}, 50_000);
