/**
 * Some writes could change a number without naming its path, for example by changing the
 * discriminator key. Saves and update queries refuse them alike, with the tests and errors here. A
 * "kind" of document is a base model or one of its discriminators.
 */
import { sequenceError, type SequenceError } from '../../errors';
import { ownSequencesOf } from '../../model/all-sequences';
import type { WriteContext } from '../../model/context';
import { withDiscriminators } from '../../model/definitions';
import type { Sequence } from '../../model/sequence';
import { hasNumberIn, sequenceNameOf } from '../../model/sequences';
import { isKeeping } from '../../numbering/call-options';
import { baseModelOf } from '../../seams/schemas';
import type { AnyModel } from '../../seams/types';

const ALLOW_IT = "If you mean it, pass { explicit: 'keep' }.";

/**
 * Refuses a path such as `lines.01`. The server reads it as `lines.1`, while Mongoose and the
 * plugin see two different paths.
 */
export function refusePaddedPositions(model: AnyModel, paths: readonly string[]): void {
  for (const path of paths) {
    const segments = path.split('.');
    const isPadded = (segment: string, depth: number): boolean =>
      /^0\d+$/.test(segment) && isArrayPath(model, segments.slice(0, depth).join('.'));
    if (!segments.some(isPadded) || !hasNumberIn(model, segments[0])) continue;
    throw sequenceError(
      'UNSUPPORTED',
      sequenceNameOf(model),
      `"${path}" has a zero before a position in an array of numbered subdocuments. Nothing was written. Write the position without it.`,
    );
  }
}

/** A path that the schema doesn't list, as in an embedded discriminator, may be an array too. */
function isArrayPath(model: AnyModel, path: string): boolean {
  const types = withDiscriminators(model).flatMap(({ schema }) => schema.path(path) ?? []);
  return types.length === 0 || types.some(({ instance }) => instance.includes('Array'));
}

/** The discriminator key, if the model is one of several kinds. */
export function kindKeyOf(model: AnyModel): string | undefined {
  const hasKinds = model.discriminators !== undefined || model.baseModelName !== undefined;
  return hasKinds ? model.schema.get('discriminatorKey') : undefined;
}

/** The base model and all its discriminators, whichever of them this model is. */
export function kindsOf(model: AnyModel): AnyModel[] {
  const isDiscriminator = model.baseModelName !== undefined;
  return withDiscriminators((isDiscriminator && baseModelOf(model)) || model);
}

/**
 * Finds a sequence that only one of two kinds of document has. It ignores those whose numbers the
 * application writes itself.
 */
export function sequenceOfOnlyOne(
  one: AnyModel,
  other: AnyModel,
  context: WriteContext,
): Sequence | undefined {
  const lackedBy = (kind: AnyModel, sequences: readonly Sequence[]): Sequence[] =>
    sequences.filter((sequence) => !ownSequencesOf(kind).some((own) => isAlike(own, sequence)));
  const unshared = [
    ...lackedBy(other, ownSequencesOf(one)),
    ...lackedBy(one, ownSequencesOf(other)),
  ];
  return unshared.find((sequence) => !isKeeping(sequence, context));
}

/** Whether two sequences are the same, as when two discriminators each declare it. */
function isAlike(one: Sequence, other: Sequence): boolean {
  const describe = ({ name, path, definition }: Sequence): string =>
    JSON.stringify([
      name,
      path,
      definition.scope,
      definition.reset,
      String(definition.options.format),
    ]);
  return describe(one) === describe(other);
}

/** The error for a change of the discriminator key that would add or remove a sequence. */
export function changesKind({ name, path, model }: Sequence): SequenceError {
  const key = model.schema.get('discriminatorKey');
  return sequenceError(
    'UNSUPPORTED',
    name,
    `this write changes "${key}", and only one of the two kinds of document has this sequence on "${path}". Nothing was written. Create a new document of the other kind. ${ALLOW_IT}`,
  );
}

/** The error for a pipeline update that builds the whole document anew. */
export function reshapesNumbered({ name, path }: Sequence): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    `this update is a pipeline with $project, $replaceWith or $replaceRoot, which could change or remove "${path}". Nothing was written. Use $set and $unset stages, and don't pass an array from a request body as an update. ${ALLOW_IT}`,
  );
}

/** The error for an update that would make the server create a subdocument without a number. */
export function createsSubdocument({ name, path }: Sequence, position: string): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    `this update names a path in "${position}", where a document has no subdocument. The server would create one without "${path}". Nothing was written. Set the whole subdocument, or add it with $push. ${ALLOW_IT}`,
  );
}
