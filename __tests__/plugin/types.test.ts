import { readFileSync } from 'node:fs';
import path from 'node:path';
import ts from 'typescript';
import { OPTION_TABLE } from '../../lib/options/option-table';

const ROOT = path.join(__dirname, '..', '..');
const USAGE = path.join(__dirname, 'types', 'usage.ts');
const RENUMBER = path.join(__dirname, 'types', 'renumber.ts');
const source = readFileSync(USAGE, 'utf8');

const service = ts.createLanguageService({
  ...ts.sys,
  useCaseSensitiveFileNames: () => true,
  getScriptFileNames: () => [USAGE, RENUMBER],
  getScriptVersion: () => '1',
  getScriptSnapshot: (file) => ts.ScriptSnapshot.fromString(ts.sys.readFile(file) ?? ''),
  getDefaultLibFileName: ts.getDefaultLibFilePath,
  getCompilationSettings: () => ({
    strict: true,
    skipLibCheck: true,
    lib: ['lib.es2022.d.ts'],
    types: ['node'],
    target: ts.ScriptTarget.ES2022,
    module: ts.ModuleKind.Node16,
    paths: {
      mongoose: [
        path.join(ROOT, 'node_modules', process.env.MONGOOSE ?? 'mongoose', 'types', 'index.d.ts'),
      ],
    },
  }),
});

test('values have the type of their field, and typos are rejected', () => {
  const problems = service.getSemanticDiagnostics(USAGE).map(({ start, messageText }) => {
    const line = source.slice(0, start).split('\n').length;
    return `${line}: ${ts.flattenDiagnosticMessageText(messageText, ' ')}`;
  });
  expect(problems).toEqual([]);
});

test('writes take renumber', () => {
  const problems = service.getSemanticDiagnostics(RENUMBER);
  expect(problems.map(({ messageText }) => messageText)).toEqual([]);
});

test('options autocomplete', () => {
  const { entries } = service.getCompletionsAtPosition(USAGE, source.indexOf('{});') + 1, {});
  const offered = entries.filter(({ name }) => name !== 'valueOf');
  expect(offered.map(({ name }) => name).sort()).toEqual(Object.keys(OPTION_TABLE).sort());
});

test('every export, and every member that the package declares for one, has a doc comment', () => {
  const program = service.getProgram();
  const checker = program.getTypeChecker();
  const dist = path.join(ROOT, 'dist');
  const index = checker.getSymbolAtLocation(program.getSourceFile(path.join(dist, 'index.d.ts')));
  const exported = checker
    .getExportsOfModule(index)
    .map((alias) => checker.getAliasedSymbol(alias));
  const members = exported
    .flatMap((symbol) => checker.getDeclaredTypeOfSymbol(symbol).getProperties())
    .filter(
      ({ name, declarations }) =>
        name !== 'name' && declarations?.[0].getSourceFile().fileName.startsWith(dist),
    );
  expect(members.length).toBeGreaterThan(60);
  const undocumented = [...exported, ...members].filter(
    (symbol) => symbol.getDocumentationComment(checker).length === 0,
  );
  expect(undocumented.map(({ name }) => name)).toEqual([]);
});
