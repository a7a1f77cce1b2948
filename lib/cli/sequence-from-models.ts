/** Takes the sequence from the application's own models file, which `--models` names. */
import type { Mongoose } from 'mongoose';
import { Console } from 'node:console';
import { statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { type Sequence } from '../model/sequence';
import { sequencesOf } from '../model/sequences';
import type { Definition } from '../options/options';
import { redefine } from '../options/resolve-options';
import type { AnyModel } from '../seams/types';
import { isPlainObject } from '../support/data';
import { absenceOf, connect, openIfClosed } from './connect';
import { asUsage, firstLineOf, isExiting, UsageError, warn } from './failure';
import type { CommonFlags } from './flags';
import { loadFile } from './load-file';

/** Loads the file, and returns the chosen sequence on a connection that belongs to the command. */
export async function sequenceFromModels(file: string, flags: CommonFlags): Promise<Sequence> {
  const sequence = pick(await loadModels(file), file, flags);
  const connection = await connect(sequence.model.base, flags.uri);
  await openIfClosed(sequence.connection, flags.uri);
  const absence = await absenceOf(connection, sequence.model.collection.collectionName);
  if (absence) warn(`warning: ${absence}`);
  return { ...sequence, connection, definition: forCommand(sequence.definition, flags) };
}

/** Adapts the application's definition to the command, and adds the formats of `--also-read`. */
function forCommand(definition: Definition, flags: CommonFlags): Definition {
  const { settings, alsoRead = [] } = definition.options;
  if (!settings && !flags.alsoRead) return definition;
  return asUsage(() =>
    redefine(definition, {
      ...(flags.alsoRead && { alsoRead: [alsoRead, flags.alsoRead].flat() }),
      // `settings` gets no session. The command's sessions belong to its own connection, so the
      // application's models can't use them.
      ...(settings && { settings: (scope) => settings(scope, {}) }),
    }),
  );
}

/** Runs the file, and returns the models that it exports or registers on a connection. */
async function loadModels(file: string): Promise<AnyModel[]> {
  const path = resolve(file);
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) {
    throw new UsageError(
      `there is no file "${file}". Give --models the path of a JavaScript or TypeScript file.`,
    );
  }
  // What the application logs must stay out of --json.
  globalThis.console = new Console(process.stderr);
  process.on('exit', () => {
    if (isExiting()) return;
    warn(
      `error: "${file}" ended the process before the command had finished. Name a file that only defines the models.`,
    );
    process.exitCode = 1;
  });
  try {
    // The application's Mongoose may be another copy than this command's.
    const base: Mongoose = createRequire(path)('mongoose');
    base.set({ autoIndex: false, autoCreate: false });
    const exported = modelsIn(await loadFile(path), 3);
    const connections = [...base.connections, ...exported.map(({ db }) => db)];
    const registered = connections.flatMap(({ models }) => Object.values(models));
    return [...new Set([...registered, ...exported])];
  } catch (error) {
    throw new Error(`can't load "${file}": ${firstLineOf(error)}`);
  }
}

/** Finds the models among a file's exports, looking at most `depth` objects deep. */
function modelsIn(value: unknown, depth: number): AnyModel[] {
  if (typeof value === 'function' && 'modelName' in value) return [value as AnyModel];
  if (depth === 0 || !isPlainObject(value)) return [];
  return Object.values(value).flatMap((item) => modelsIn(item, depth - 1));
}

/** Chooses the sequence by `--model` and `--field`, which must leave exactly one. */
function pick(models: readonly AnyModel[], file: string, flags: CommonFlags): Sequence {
  const all = models.flatMap((model) => sequencesOf(model));
  if (all.length === 0) {
    throw new UsageError(
      `"${file}" defines no model with a sequence. Name a file that calls schema.plugin(autoIncrement) and mongoose.model().`,
    );
  }
  // A discriminator has a copy of each sequence of its base model. Such a copy has an empty
  // `filter`, unlike a sequence of the discriminator's own. It is left out unless --model names the
  // discriminator, so that one sequence doesn't look like several.
  const isInherited = ({ model, filter }: Sequence): boolean =>
    model.baseModelName !== undefined && Object.keys(filter).length === 0;
  const chosen = all
    .filter((sequence) =>
      flags.model ? sequence.model.modelName === flags.model : !isInherited(sequence),
    )
    .filter(({ path }) => flags.field === undefined || path === flags.field);
  const flagsFor = (sequences: readonly Sequence[]): string[] => [
    ...new Set(sequences.map(({ model, path }) => `--model ${model.modelName} --field ${path}`)),
  ];
  if (flagsFor(chosen).length === 1) return chosen[0];
  const cause = chosen.length === 0 ? 'no such sequence' : 'several sequences';
  const choices = chosen.length === 0 ? all : chosen;
  throw new UsageError(`"${file}" has ${cause}. Use one of: ${flagsFor(choices).join('; ')}.`);
}
