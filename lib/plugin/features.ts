/** Binds features to a sequence and to a model. One that is off is not even loaded. */
import { deferSave } from '../features/gapless/deferred-save';
import { withTransactionIfNeeded } from '../features/gapless/own-writes';
import { childSchemasOf, definitionsOf, numberedPathsOf } from '../schema/definitions';
import type { AnySchema } from '../seams/types';
import type { Definition } from '../sequence/options';
import { PLAIN_WRITER, type Writer, type WriterFeature } from '../writes/writer';

export const features = {
  subdocuments: (): typeof import('../features/subdocuments') =>
    require('../features/subdocuments'),
};

/** When a feature is on, and how to load it. Each wraps those above it. */
type Table<Subject, Wrapper> = readonly [
  isOn: (subject: Subject) => unknown,
  load: () => Wrapper,
][];

/** A sequence that a write through the model can meet. `isOfChild`: it is declared on a child schema. */
interface Reachable {
  readonly definition: Definition;
  readonly isOfChild: boolean;
}

const OF_MODEL: Table<Reachable, WriterFeature> = [
  [({ isOfChild }) => isOfChild, () => features.subdocuments().subdocuments],
  [
    ({ definition }) => definition.gapless,
    () => (inner) => ({ ...inner, send: withTransactionIfNeeded, defer: deferSave }),
  ],
];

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
