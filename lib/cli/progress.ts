/** The progress bar of the commands that can run for a long time. */
import { Presets, SingleBar } from 'cli-progress';

export interface Progress {
  update(done: number, total: number): void;
  /** Stops the bar. A complete run ends at 100%, even if other processes did some of its work. */
  end(isComplete: boolean): void;
}

/**
 * Returns a bar that draws on stderr, or undefined if that is not a terminal. Without a bar, a
 * backfill can skip counting its total.
 */
export function progressBar(): Progress | undefined {
  if (!process.stderr.isTTY) return undefined;
  const format = '{bar} {percentage}%  {value}/{total}  {pace}';
  const bar = new SingleBar({ format, barsize: 24, linewrap: true }, Presets.shades_classic);
  let startedAt: number | undefined;
  let doneSoFar = 0;

  function update(done: number, total: number): void {
    if (total === 0) return;
    if (startedAt === undefined) {
      bar.start(total, 0, { pace: '' });
      startedAt = performance.now();
    }
    doneSoFar = done;
    const perSecond = (1000 * done) / (performance.now() - startedAt + 1);
    const timeLeft = done < total ? `  ${Math.ceil((total - done) / perSecond)}s left` : '';
    bar.setTotal(total);
    bar.update(done, { pace: done > 0 ? `${Math.round(perSecond)}/s${timeLeft}` : '' });
  }

  function end(isComplete: boolean): void {
    if (isComplete && startedAt !== undefined) {
      const total = doneSoFar || bar.getTotal();
      update(total, total);
    }
    bar.stop();
  }

  return { update, end };
}
