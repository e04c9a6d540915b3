/** With a fifth of requests failing at random, eight in a row happen once in 400,000 tries. */
const TROUBLES_IN_A_ROW = 8;

/** Tells a dead store from a flaky one: a dead one has given nothing but trouble, many times and for a while. */
export class Breaker {
  private troubles = 0;
  private firstTroubleAt = 0;
  private opening = new AbortController();

  constructor(private readonly deadAfterMs: number) {}

  /** Aborted when the breaker opens, with the last trouble as its reason. */
  get signal(): AbortSignal {
    return this.opening.signal;
  }

  noteLife(): void {
    this.troubles = 0;
  }

  noteTrouble(trouble: unknown): void {
    if (this.signal.aborted) return;
    if (this.troubles++ === 0) this.firstTroubleAt = performance.now();
    if (this.troubles < TROUBLES_IN_A_ROW || performance.now() - this.firstTroubleAt < this.deadAfterMs) return;
    this.opening.abort(trouble);
    setTimeout(() => {
      this.opening = new AbortController();
      this.noteLife();
    }, this.deadAfterMs).unref();
  }
}
