/**
 * Makes `import plugin from 'a-commonjs-package'` mean what it means in the application.
 *
 * jiti gives a CommonJS package in two shapes: Node's namespace to the first file that imports it,
 * and `module.exports` to later files, where `plugin` is then undefined. Its `interopDefault`
 * option hides that behind a proxy, but the proxy remembers each export as it was first read. That
 * breaks `export let`, and decorated classes that import each other.
 *
 * So each compiled file starts with `PRELUDE`, which wraps the function that it imports with.
 */
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { types } from 'node:util';

type Import = (specifier: string) => Promise<unknown>;

/** `jitiImport` is jiti's name for what `import` compiles to. One line keeps the line numbers. */
export const PRELUDE = `'use strict'; jitiImport = require(${JSON.stringify(__filename)}).importFor(module, jitiImport);`;

/** The exports of the application's own files, which look like CommonJS once they are compiled. */
const compiledExports = new WeakSet<object>();

/**
 * Returns the function that the compiled file `importer` uses in place of `jitiImport`. `PRELUDE`
 * calls it. For a package with `module.exports = plugin`, an import then gives an object whose
 * `default` is `plugin`, whichever file imports the package first.
 */
export function importFor(importer: NodeJS.Module, jitiImport: Import): Import {
  compiledExports.add(importer.exports);
  const followsNode = isEsModule(importer.filename);
  return async (specifier) => {
    // The first call loads the module. The second gives `module.exports` if it is CommonJS.
    await jitiImport(specifier);
    const loaded = await jitiImport(specifier);
    if (types.isModuleNamespaceObject(loaded)) return loaded;

    // CommonJS that was compiled from an ES module sets `__esModule`. TypeScript and bundlers then
    // take `exports.default` as the default import, while Node always takes all of `module.exports`.
    // Node's rule applies if the importer is an ES module, except to the application's own files.
    const exported = Object(loaded);
    if (exported.__esModule && (compiledExports.has(exported) || !followsNode)) return exported;
    return new Proxy(exported, {
      get: (target, name) => (name === 'default' ? loaded : target[name]),
    });
  };
}

/** Node's rule: the extension decides, and otherwise the nearest package.json. */
function isEsModule(file: string): boolean {
  if (/\.[cm][jt]s$/.test(file)) return /\.m[jt]s$/.test(file);
  return packageTypeIn(dirname(file)) === 'module';
}

function packageTypeIn(folder: string): unknown {
  const manifest = join(folder, 'package.json');
  if (existsSync(manifest)) return require(manifest).type;
  const parent = dirname(folder);
  return parent === folder ? undefined : packageTypeIn(parent);
}
