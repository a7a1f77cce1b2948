// Preloaded into the tests' child processes. Finding and compiling the same modules would be half of
// each one's work, so the first process of a run records both, in TEST_MODULE_CACHE, for the others.
// Node 20 has no such cache, and the packages that add one break the driver's `import()`.
const { existsSync, readFileSync, writeFileSync } = require('node:fs');
const Module = require('node:module');
const { deserialize, serialize } = require('node:v8');
const { Script } = require('node:vm');

const NEEDS_NODES_COMPILER = /^#!|(await|return) import\(/;

const file = process.env.TEST_MODULE_CACHE;
const isFirst = !existsSync(file);
const [filenames, compiled] = isFirst ? [new Map(), new Map()] : deserialize(readFileSync(file));
const scripts = new Map();

const resolve = Module._resolveFilename;
Module._resolveFilename = function (request, parent, isMain, options) {
  const key = `${parent?.path} ${request} ${options?.paths}`;
  const filename = filenames.get(key) ?? resolve.call(this, request, parent, isMain, options);
  if (isFirst) filenames.set(key, filename);
  return filename;
};

const compile = Module.prototype._compile;
Module.prototype._compile = function (source, filename, format) {
  const cachedData = compiled.get(filename);
  const isRecorded = isFirst && format !== 'module' && !NEEDS_NODES_COMPILER.test(source);
  if (!cachedData && !isRecorded) return compile.call(this, source, filename, format);
  const script = new Script(Module.wrap(source), { filename, cachedData });
  scripts.set(filename, script);
  const variables = [this.exports, Module.createRequire(filename), this, filename, this.path];
  return script.runInThisContext().apply(this.exports, variables);
};

// At the end, the functions that were called are compiled too.
if (isFirst) {
  process.on('exit', () => {
    for (const [filename, script] of scripts) compiled.set(filename, script.createCachedData());
    writeFileSync(file, serialize([filenames, compiled]));
  });
}
