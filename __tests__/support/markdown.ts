import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { ROOT } from './processes';

export const PAGES = [
  'README.md',
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  'examples/invoicing/README.md',
  ...readdirSync(path.join(ROOT, 'docs'), { recursive: true })
    .map((name) => `docs/${name}`)
    .filter((name) => name.endsWith('.md')),
];

export const textOf = (page) => readFileSync(path.join(ROOT, page), 'utf8');

export const blocksOf = (page) =>
  [...textOf(page).matchAll(/^```(\w*)\n(.*?)^```$/gms)].map(([, language, code]) => ({
    language,
    code,
  }));

export const codeOf = (page, language) =>
  blocksOf(page)
    .filter((block) => block.language === language)
    .map(({ code }) => code)
    .join('\n');
