import type { ClientSession } from 'mongoose';
import { knownServer } from '../seams/servers';
import { fits, furthest } from '../sequence/steps';
import { getOrCreate, groupBy, inBatches, mapConcurrently } from '../support/batches';
import { hiddenField } from '../support/hidden-field';
import { RecentMap } from '../support/recent-map';
import type { Attempt } from './attempt';
import { BlockCache } from './block-cache';
import { CatchUp, type Collision } from './catch-up';
import {
  addressOf,
  exhausted,
  type Counter,
  type CounterRequest,
  type CounterSource,
} from './counter';
import { increment } from './increment';
import { IncrementBatcher, type Runner } from './increment-batcher';
import { incrementMany } from './increment-many';
import { IncrementQueue, type Increment } from './increment-queue';
import { monitored } from './monitoring';
import { lastsOf } from './state';
import { raiseCounters } from './store';
import { Turns } from './turns';

/** A request, and the transaction that it is drawn in. */
export interface Draw extends CounterRequest {
  readonly attempt?: Attempt;
}

const allocators = hiddenField<object, Allocator>();

/** Hands out the numbers of one client. It owns all that this process remembers about counters. */
export class Allocator {
  readonly blocks = new BlockCache();
  readonly turns = new Turns();
  /** By a counter's address: the counter of the first spelling of its scope. */
  readonly spellings = new RecentMap<string, Promise<Counter>>(10_000);
  readonly #catchUp = new CatchUp((source, lasts) => this.raise(source, lasts));
  readonly #createdCollections = new Map<string, Promise<unknown>>();
  readonly #queue = this.#queueOn((_, operation) => operation());
  readonly #transactionQueues = new WeakMap<Attempt, IncrementQueue>();

  /** `useDb` makes many connections that share one client. */
  static of({ connection }: Pick<CounterSource, 'connection'>): Allocator {
    return getOrCreate(allocators, connection.getClient() ?? connection, () => new Allocator());
  }

  /** Takes values from a counter, and gives the value before the first. */
  async draw(draw: Draw): Promise<bigint> {
    const { attempt, counter } = draw;
    if (!attempt) {
      const mayUseBlock = counter.source.cache > 1 && !this.#queue.isBusy(counter);
      return (mayUseBlock ? this.blocks.take(draw) : undefined) ?? this.#queue.add(draw);
    }
    const inTransaction: Runner = (source, operation) =>
      this.prepareForTransactions(source).then(() => attempt.run(source.name, operation));
    return getOrCreate(this.#transactionQueues, attempt, () => this.#queueOn(inTransaction)).add(
      draw,
    );
  }

  /** Draws from different counters. If one request doesn't fit before its `end`, none uses anything. */
  async drawAll(draws: readonly Draw[]): Promise<bigint[]> {
    if (draws.length === 1) return [await this.draw(draws[0])];
    const bases = new Map<Draw, bigint>();
    for (const group of await this.#riskyFirst(draws)) {
      // A batch at a time, so that the last requests don't spend their `timeoutMS` waiting.
      for await (const batch of inBatches(group)) {
        await mapConcurrently(batch, batch.length, async (draw) =>
          bases.set(draw, await this.draw(draw)),
        );
      }
    }
    return draws.map((draw) => bases.get(draw)!);
  }

  /** The same for one sequence's routines: with one command in flight, and no block reserved ahead. */
  async drawInSeries(
    requests: readonly CounterRequest[],
    session?: ClientSession,
  ): Promise<bigint[]> {
    const bySource = [...groupBy(requests, ({ counter }) => counter.source).values()];
    if (requests.length > 1) for (const group of bySource) await this.#requireRoom(group, session);
    const bases = new Map<CounterRequest, bigint | undefined>();
    for (const group of bySource) {
      for await (const batch of inBatches(group)) {
        const since = performance.now();
        const together =
          batch.length > 1 &&
          incrementMany(batch, session, (request, base) => bases.set(request, base));
        for (const request of batch) {
          const draw = async (): Promise<bigint> => {
            await together;
            return bases.get(request) ?? increment(request, session);
          };
          const base = await monitored(request, draw, since);
          if (!fits(request.counter.source.steps, base, request.count)) throw exhausted(request);
          bases.set(request, base);
        }
      }
    }
    return requests.map((request) => bases.get(request)!);
  }

  /** The value before the one that this process would be given next. Writes nothing. */
  async peek(counter: Counter, session?: ClientSession): Promise<bigint> {
    return this.blocks.peek(counter) ?? (await lastsOf([counter], session))[0].last;
  }

  /** Moves counters on to these values, and never back. Gives how many it moved or created. */
  async raise(
    source: CounterSource,
    lasts: ReadonlyMap<string, bigint>,
    mendsRest?: boolean,
  ): Promise<number> {
    const raised = await raiseCounters(source, lasts, mendsRest);
    this.blocks.drop(source, lasts.keys());
    return raised;
  }

  catchUp(collisions: readonly Collision[]): Promise<void> {
    return this.#catchUp.run(collisions);
  }

  /** A transaction that spans shards can't create the counters' collection. */
  async prepareForTransactions(source: CounterSource): Promise<void> {
    const { connection, collection } = source;
    if (knownServer(connection)?.kind !== 'sharded') return;
    const address = addressOf({ source, key: '' });
    // If this fails, as where the collection exists, the transaction has the error that matters.
    const create = (): Promise<unknown> =>
      connection.createCollection(collection.collectionName).catch(() => undefined);
    await getOrCreate(this.#createdCollections, address, create);
  }

  /** Requests share an increment for each counter, then use a block, and then share commands across counters. */
  #queueOn(run: Runner): IncrementQueue {
    const batcher = new IncrementBatcher(run);
    const send: Increment = (request) => monitored(request, () => batcher.add(request));
    return new IncrementQueue((request) => this.blocks.draw(request, send));
  }

  async #riskyFirst(draws: readonly Draw[]): Promise<Draw[][]> {
    const [risky, safe] = [draws.filter(mayRunOut), draws.filter((draw) => !mayRunOut(draw))];
    if (risky.length < 2) return [risky, safe];
    for (const [{ name }, group] of groupBy(risky, ({ counter }) => counter.source)) {
      const check = (session?: ClientSession): Promise<void> => this.#requireRoom(group, session);
      await (group[0].attempt?.run(name, check) ?? check());
    }
    return [risky, safe];
  }

  async #requireRoom(requests: readonly CounterRequest[], session?: ClientSession): Promise<void> {
    for await (const batch of inBatches(requests.filter(mayRunOut))) {
      const lasts = await lastsOf(
        batch.map(({ counter }) => counter),
        session,
      );
      const tooLarge = batch.find(({ counter, count, atLeast }, index) => {
        const last = this.blocks.peek(counter) ?? lasts[index].last;
        return !fits(counter.source.steps, furthest(counter.source.steps, last, atLeast), count);
      });
      if (tooLarge) throw exhausted(tooLarge);
    }
  }
}

function mayRunOut({ counter, count }: CounterRequest): boolean {
  return counter.source.mayRunOut && count > 0;
}
