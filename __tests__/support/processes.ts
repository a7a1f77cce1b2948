import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { uriOfTest } from './database';

export const ROOT = path.join(__dirname, '..', '..');

const execArgv = ['--require', path.join(ROOT, 'dev', 'use-mongoose.js')];
const envWith = (env) => ({
  ...process.env,
  // These processes use no TLS, and loading certificates would be a tenth of their start.
  NODE_EXTRA_CA_CERTS: undefined,
  MONGODB_URI: uriOfTest(),
  ...env,
});

export function startNode(args, env = {}) {
  const child = spawn(process.execPath, [...execArgv, ...args], {
    cwd: ROOT,
    env: envWith(env),
  });
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]).then(
    ([stdout, stderr, [code]]) => ({ stdout, stderr, code }),
  );
  return { child, ended };
}

export function runNode(args, env = {}) {
  return startNode(args, env).ended;
}

/** A cold process that has connected, and runs a job of `worker.js` when `run` is called. */
export async function startWorker(options, env = {}) {
  const child = fork(path.join(__dirname, 'worker.js'), {
    execArgv: [...execArgv, '--no-warnings'],
    serialization: 'advanced',
    env: envWith(env),
  });
  const exited = once(child, 'exit');
  const reply = () => Promise.race([once(child, 'message'), exited]).then(([message]) => message);
  child.send(options);
  await reply();
  return {
    exited,
    run(job, argument?) {
      child.send({ job, argument });
      return reply();
    },
  };
}

/** Runs one job for each argument, each in a process of its own, all from the same moment. */
export async function inProcesses(options, job, argumentList, env = {}) {
  const workers = await Promise.all(argumentList.map(() => startWorker(options, env)));
  const results = await Promise.all(
    workers.map((worker, index) => worker.run(job, argumentList[index])),
  );
  expect(await Promise.all(workers.map(({ exited }) => exited))).toEqual(
    workers.map(() => [0, null]),
  );
  return results;
}
