/** Runs the application's models file. */
import { createRequire } from 'node:module';
import { dirname, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type TypeScript from 'typescript';
import { firstLineOf } from './failure';

export async function loadFile(path: string): Promise<unknown> {
  if (!/\.[cm]?tsx?$/.test(path)) return import(pathToFileURL(path).href);
  const { createJiti } = await import('jiti');
  const options = { interopDefault: false, fsCache: false };
  const plain = createJiti(path, options);
  let emit: Emit | undefined;
  const transform = (file: Parameters<typeof plain.transform>[0]): { code: string } => {
    const compiled =
      file.ts && DECORATOR.test(file.source)
        ? (emit ??= compilerFor(path))(file.filename!)
        : undefined;
    return {
      code: plain.transform(
        compiled === undefined ? file : { ...file, source: compiled, ts: false },
      ),
    };
  };
  let jiti;
  try {
    jiti = createJiti(path, { ...options, transform, tsconfigPaths: true });
  } catch (tsconfigError) {
    // A tsconfig may extend one that a production install lacks. The file may well need neither.
    return createJiti(path, { ...options, transform })
      .import(path)
      .catch((error) => {
        throw new Error(
          `${firstLineOf(error)}. If it needs the tsconfig's paths, mend the tsconfig: ${firstLineOf(tsconfigError)}`,
        );
      });
  }
  return jiti.import(path);
}

/** NestJS and Typegoose read a decorated property's type, which only the whole compiler knows. That takes seconds. */
const DECORATOR = /(^|[\s({;])@[\w.]+\s*[(\n]/m;

/** Gives a file's JavaScript, or undefined to leave it to the loader. */
type Emit = (file: string) => string | undefined;

/** The application's own TypeScript, with its own tsconfig, where it has both. */
function compilerFor(path: string): Emit {
  let ts: typeof TypeScript;
  try {
    ts = createRequire(path)('typescript');
  } catch {
    return () => undefined;
  }
  const configFile = ts.findConfigFile?.(dirname(path), ts.sys.fileExists);
  const host = { ...ts.sys, onUnRecoverableConfigFileDiagnostic: () => undefined };
  const config = configFile
    ? ts.getParsedCommandLineOfConfigFile(configFile, TO_MEMORY, host)
    : undefined;
  if (!config?.options.experimentalDecorators) return () => undefined;
  const globals = config.fileNames.filter((name) => name.endsWith('.d.ts'));
  const program = ts.createProgram([path, ...globals], config.options);
  return (file) => {
    const source = program.getSourceFile(resolve(file));
    let code: string | undefined;
    if (source) program.emit(source, (_name, text) => (code = text));
    return code;
  };
}

const TO_MEMORY = {
  noEmit: false,
  noEmitOnError: false,
  emitDeclarationOnly: false,
  declaration: false,
  declarationMap: false,
  sourceMap: false,
  composite: false,
  incremental: false,
};
