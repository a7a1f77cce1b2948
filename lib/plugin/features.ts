/** Binds features to a sequence and to a model. One that is off is not even loaded. */
import { PLAIN, type Feature, type Numberer } from '../core/numberer';
import { childSchemasOf, definitionsOf, numberedPathsOf } from '../schema/definitions';
import { collationOf, type Sequence } from '../schema/sequences';
import type { AnySchema } from '../seams/types';
import type { Definition } from '../sequence/options';
import { PLAIN_WRITER, type Writer, type WriterFeature } from '../writes/writer';

export const features = {
  scopes: (): typeof import('../features/scopes/scopes') => require('../features/scopes/scopes'),
  formats: (): typeof import('../features/formats') => require('../features/formats'),
  collation: (): typeof import('../features/collation') => require('../features/collation'),
  settings: (): typeof import('../features/settings/settings') =>
    require('../features/settings/settings'),
  variants: (): typeof import('../features/settings/variants') =>
    require('../features/settings/variants'),
  callersWork: (): typeof import('../features/gapless/callers-work') =>
    require('../features/gapless/callers-work'),
  drafts: (): typeof import('../features/drafts') => require('../features/drafts'),
  subdocuments: (): typeof import('../features/subdocuments') =>
    require('../features/subdocuments'),
  cache: (): typeof import('../features/cache') => require('../features/cache'),
  gapless: (): typeof import('../features/gapless/gapless') =>
    require('../features/gapless/gapless'),
};

/** When a feature is on, and how to load it. Each wraps those above it. */
type Table<Subject, Wrapper> = readonly [
  isOn: (subject: Subject) => unknown,
  load: () => Wrapper,
][];

const OF_SEQUENCE: Table<Sequence, Feature> = [
  [({ scope }) => scope.length > 0, () => features.scopes().scopes],
  [
    ({ definition: { options } }) => options.format ?? options.reset ?? options.settings,
    () => features.formats().formats,
  ],
  [
    (sequence) => sequence.scope.length > 0 && collationOf(sequence),
    () => features.collation().collation,
  ],
  [({ definition }) => definition.settings, () => features.settings().settings],
  [({ definition }) => definition.when, () => features.drafts().drafts],
  [({ containers }) => containers.length > 0, () => features.subdocuments().subdocumentOrder],
  [({ definition }) => definition.cache > 1, () => features.cache().cache],
  [({ definition }) => definition.gapless, () => features.gapless().gapless],
];

/** A sequence that a write through the model can meet. `isOfChild`: it is declared on a child schema. */
interface Reachable {
  readonly definition: Definition;
  readonly isOfChild: boolean;
}

const OF_MODEL: Table<Reachable, WriterFeature> = [
  [({ isOfChild }) => isOfChild, () => features.subdocuments().subdocuments],
  [({ definition }) => definition.gapless, () => features.gapless().ownTransactions],
];

export function numbererFor(sequence: Sequence): Numberer {
  return OF_SEQUENCE.reduce(
    (inner, [isOn, load]) => (isOn(sequence) ? load()(inner, sequence) : inner),
    PLAIN,
  );
}

/** `schemas`: the model's, and those of its discriminators. */
export function writerFor(schemas: readonly AnySchema[]): Writer {
  const reachable = schemas.flatMap((schema): Reachable[] => [
    ...definitionsOf(schema).map((definition) => ({ definition, isOfChild: false })),
    ...childSchemasOf(schema)
      .flatMap(definitionsOf)
      .map((definition) => ({ definition, isOfChild: true })),
  ]);
  return OF_MODEL.reduce<Writer>(
    (inner, [isOn, load]) => (reachable.some(isOn) ? load()(inner) : inner),
    { ...PLAIN_WRITER, numberedPaths: new Set(schemas.flatMap(numberedPathsOf)) },
  );
}
