// What an editor shows for the package: each public name has a doc comment, and each example in one compiles.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import ts from 'typescript';
import { ROOT } from '../support/processes';
import { typeErrors } from '../support/typescript';

const INDEX = path.join(ROOT, 'lib', 'index.ts');
const program = ts.createProgram([INDEX], { module: ts.ModuleKind.Node16, noLib: true, types: [] });
const checker = program.getTypeChecker();
const exported = checker
  .getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(INDEX)))
  .map((alias) => checker.getAliasedSymbol(alias));

test('every export, and every member of one, has a doc comment', () => {
  const named = exported.flatMap((symbol) => [
    [symbol.name, symbol],
    ...[...(symbol.members?.values() ?? [])]
      .filter(({ flags }) => flags & (ts.SymbolFlags.Property | ts.SymbolFlags.Method))
      .map((member) => [`${symbol.name}.${member.name}`, member]),
  ]);
  const lacking = named.filter(
    ([, symbol]) => symbol.getDocumentationComment(checker).length === 0,
  );
  expect(named.length).toBeGreaterThan(100);
  expect(lacking.map(([name]) => name)).toEqual([]);
});

/** The names that an example may use without declaring them. */
const PREAMBLE = `
  import mongoose from 'mongoose';
  import { autoIncrement, counterModel, SequenceError, sequenceOf } from 'mongoose-nextval';
  import type { ${exported.filter(({ flags }) => !(flags & ts.SymbolFlags.Value)).map(({ name }) => name)} } from 'mongoose-nextval';
  const schema = new mongoose.Schema({ tenant: String, number: String, issuedAt: Date, status: String, project: String });
  const Invoice = mongoose.model('Invoice', schema);
  const invoices = sequenceOf(Invoice, 'number');
  const invoice = new Invoice();
  declare const session: mongoose.ClientSession;
  declare const error: unknown;`;

test('every example in a doc comment compiles in strict TypeScript', async () => {
  const examples = program
    .getSourceFiles()
    .filter(({ fileName }) => fileName.startsWith(path.join(ROOT, 'lib')))
    .flatMap(({ text }) => [...text.matchAll(/@example\n([^]*?)(?=\n\s*\*(?:\/| @))/g)])
    .map(([, example]) => example.replace(/^\s*\* ?/gm, ''));
  expect(examples.length).toBeGreaterThan(20);

  // Inside the package, so that an example can import it by name.
  mkdirSync(path.join(ROOT, '.cache'), { recursive: true });
  const folder = mkdtempSync(path.join(ROOT, '.cache/docs-'));
  try {
    const file = path.join(folder, 'examples.mts');
    writeFileSync(file, PREAMBLE + examples.map((example) => `\n{\n${example}\n}`).join(''));
    expect(await typeErrors([file])).toBe('');
  } finally {
    rmSync(folder, { recursive: true });
  }
});
