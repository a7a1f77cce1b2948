const assert = require('node:assert/strict');
const { test } = require('node:test');
const { violationsIn } = require('./history');

const row = (token, no, sequence = 'gapless', tenant = 0) => ({ sequence, tenant, token, no });
const sound = [row('a', 1), row('b', 2), row('c', 1, 'gapless', 1), row('d', 7, 'plain')];

for (const [name, stored, expected] of [
  ['nothing in a sound history', sound, []],
  ['a planted duplicate', [...sound, row('e', 7, 'plain')], ['duplicate: plain/0 7']],
  ['a gap', [...sound, row('e', 4)], ['gap: gapless/0']],
  ['an unnumbered document', [...sound, row('e', undefined)], ['unnumbered: e']],
  ['a document stored twice', [...sound, row('d', 8, 'plain')], ['stored twice', 'changed: d']],
  ['a lost document', sound.slice(0, 3), ['lost: d']],
  ['a changed number', [...sound.slice(0, 3), row('d', 8, 'plain')], ['changed: d']],
]) {
  test(`the checker finds ${name}`, () => {
    assert.deepEqual(violationsIn({ acknowledged: sound, stored }), expected);
  });
}
