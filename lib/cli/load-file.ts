/**
 * Runs the file that `--models` names. Node imports a JavaScript file itself, and jiti compiles a
 * TypeScript file. If the application uses decorators, its own TypeScript compiles each file first.
 */
import { getTsconfig } from 'get-tsconfig';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type TypeScript from 'typescript';
import { firstLineOf } from './failure';
import { PRELUDE } from './import-interop';

const OR_COMPILED = 'or give --models the compiled .js file';

/** Runs the application's models file, and returns its exports. */
export async function loadFile(path: string): Promise<unknown> {
  if (!/\.[cm]?tsx?$/.test(path)) return import(pathToFileURL(path).href);
  const { createJiti } = await import('jiti');
  const tsconfig = tsconfigOf(path);
  const options = { interopDefault: false, fsCache: false, tsconfigPaths: true };
  const plain = createJiti(path, options);
  // NestJS and Typegoose read a decorated property's type, which only the whole compiler knows.
  const compile = tsconfig?.config.compilerOptions?.experimentalDecorators
    ? compilerFor(path, tsconfig.path)
    : undefined;

  function transform(file: Parameters<typeof plain.transform>[0]): { code: string } {
    const input =
      compile && file.ts ? { ...file, source: compile(file.filename!), ts: false } : file;
    // In a file that was loaded by require(), imports become require() too. PRELUDE doesn't see
    // those, so Babel adds its own helpers for default imports.
    return { code: PRELUDE + plain.transform({ ...input, interopDefault: !file.async }) };
  }
  return createJiti(path, { ...options, transform }).import(path);
}

function tsconfigOf(path: string): ReturnType<typeof getTsconfig> {
  try {
    return getTsconfig(path);
  } catch (error) {
    throw new Error(`its tsconfig can't be read (${firstLineOf(error)}). Mend it, ${OR_COMPILED}.`);
  }
}

/**
 * Returns a function that compiles a file to JavaScript, with the application's own TypeScript and
 * tsconfig.
 */
function compilerFor(path: string, configFile: string): (file: string) => string {
  const ts = typeScriptOf(path);
  const host = { ...ts.sys, onUnRecoverableConfigFileDiagnostic: () => undefined };
  const config = ts.getParsedCommandLineOfConfigFile(configFile, TO_MEMORY, host)!;
  const globals = config.fileNames.filter((name) => name.endsWith('.d.ts'));
  let program: TypeScript.Program | undefined;
  return (name) => {
    const file = resolve(name);
    // A program includes all that its first file imports. A file that is loaded by require() is
    // not among those, and needs a new program.
    if (!program?.getSourceFile(file)) {
      program = ts.createProgram([file, ...globals], config.options);
    }
    let code: string | undefined;
    program.emit(program.getSourceFile(file), (_name, text) => {
      code = text;
    });
    if (code === undefined) {
      throw new Error(
        `TypeScript emits nothing for "${file}". Move it into the application, ${OR_COMPILED}.`,
      );
    }
    return code;
  };
}

/** Loads the application's TypeScript. Version 7 is refused, because it has no compiler API. */
function typeScriptOf(path: string): typeof TypeScript {
  const problem = `its tsconfig has "experimentalDecorators", which need the compiler API of TypeScript 6 or earlier. Install that, ${OR_COMPILED}.`;
  let ts: typeof TypeScript;
  try {
    ts = createRequire(path)('typescript');
  } catch (cause) {
    throw new Error(problem, { cause });
  }
  if (!ts.createProgram) throw new Error(problem);
  return ts;
}

/** Overrides the application's tsconfig, so that the compiler emits JavaScript and nothing else. */
const TO_MEMORY = {
  // Type errors are not reported, and finding them would double the time.
  noCheck: true,
  noEmit: false,
  noEmitOnError: false,
  emitDeclarationOnly: false,
  declaration: false,
  declarationMap: false,
  sourceMap: false,
  composite: false,
  incremental: false,
};
