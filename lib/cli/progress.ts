import { Presets, SingleBar } from 'cli-progress';

export interface Progress {
  update(done: number, total: number): void;
  /** A run that is complete ends at 100%, even if others did some of its work. */
  end(isComplete: boolean): void;
}

/** A bar on a terminal's stderr. Elsewhere there is none, and no count of the total is run. */
export function progressBar(): Progress | undefined {
  if (!process.stderr.isTTY) return undefined;
  const format = '{bar} {percentage}%  {value}/{total}  {pace}';
  const bar = new SingleBar({ format, barsize: 24, linewrap: true }, Presets.shades_classic);
  let started: number | undefined;
  let latest = 0;
  return {
    update(done, total) {
      if (total === 0) return;
      if (started === undefined) bar.start(total, 0, { pace: '' });
      started ??= performance.now();
      latest = done;
      const rate = (1000 * done) / (performance.now() - started + 1);
      const left = done < total ? `  ${Math.ceil((total - done) / rate)}s left` : '';
      bar.setTotal(total);
      bar.update(done, { pace: done > 0 ? `${Math.round(rate)}/s${left}` : '' });
    },
    end(isComplete) {
      if (isComplete && started !== undefined)
        this.update(latest || bar.getTotal(), latest || bar.getTotal());
      bar.stop();
    },
  };
}
