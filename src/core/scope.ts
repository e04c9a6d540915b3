type Release = () => unknown;

/** Resources released in reverse order. One that fails to close does not keep the others open. */
export class Scope {
  private readonly releases: Release[] = [];

  defer(release: Release): void {
    this.releases.push(release);
  }

  /** Returns what went wrong instead of throwing, so that a clean-up fault never hides the run's own outcome. */
  async close(): Promise<unknown[]> {
    const faults: unknown[] = [];
    for (let release = this.releases.pop(); release; release = this.releases.pop()) {
      try {
        await release();
      } catch (error) {
        faults.push(error);
      }
    }
    return faults;
  }
}

/** Runs `work`, then releases what it deferred. A clean-up fault is thrown only if the work itself succeeded. */
export async function withScope<T>(work: (scope: Scope) => Promise<T>): Promise<T> {
  const scope = new Scope();
  let result: T;
  try {
    result = await work(scope);
  } catch (error) {
    await scope.close();
    throw error;
  }
  const faults = await scope.close();
  if (faults.length > 0) throw faults[0];
  return result;
}
